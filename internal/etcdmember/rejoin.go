package etcdmember

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const rejoinTimeout = 5 * time.Second

// rejoin leaves the cluster with a member at peerURL that has never run. It may be repeated after a failure at any point.
func rejoin(ctx context.Context, identity *tls.Config, clientURLs []string, peerURL string, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, rejoinTimeout)
	defer cancel()
	client, err := clientv3.New(clientv3.Config{Context: ctx, Endpoints: clientURLs, TLS: identity, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	defer client.Close()
	list, err := client.MemberList(ctx)
	if err != nil {
		return fmt.Errorf("the others have no quorum, and if that is for good, etcd must be wiped: %w", err)
	}
	for _, member := range list.Members {
		if !slices.Contains(member.PeerURLs, peerURL) {
			continue
		}
		if len(member.ClientURLs) == 0 {
			return nil
		}
		if _, err := client.MemberRemove(ctx, member.ID); err != nil {
			return fmt.Errorf("removing the lost member: %w", err)
		}
		log.Info("Removed the member whose data is lost", "id", fmt.Sprintf("%x", member.ID))
	}
	if _, err := client.MemberAdd(ctx, []string{peerURL}); err != nil {
		return fmt.Errorf("adding the member: %w", err)
	}
	return nil
}
