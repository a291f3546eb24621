package etcdmember

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"time"
)

// membersPath is where etcd lists its members for its peers. Unlike the client port, it answers without a quorum.
const membersPath = "/members"

const askTimeout = 3 * time.Second

// A survey is what the other members know.
type survey struct {
	// clientURLs are those of the members that have ever served. With any, there is a cluster.
	clientURLs []string
	// empty counts the members that answered, and know of none that has served.
	empty int
	// faults say why the rest did not answer.
	faults []error
}

func takeSurvey(ctx context.Context, identity *tls.Config, peers []string) (s survey) {
	client := &http.Client{Timeout: askTimeout, Transport: &http.Transport{TLSClientConfig: identity, DisableKeepAlives: true}}
	for _, peer := range peers {
		urls, err := askForClientURLs(ctx, client, peer)
		switch {
		case err != nil:
			s.faults = append(s.faults, err)
		case len(urls) == 0:
			s.empty++
		default:
			s.clientURLs = urls
		}
	}
	return s
}

func askForClientURLs(ctx context.Context, client *http.Client, peer string) (urls []string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, peer+membersPath, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var members []struct {
		ClientURLs []string `json:"clientURLs"`
	}
	if err := json.NewDecoder(response.Body).Decode(&members); err != nil || response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s, with no list of members", peer, response.Status)
	}
	for _, member := range members {
		urls = append(urls, member.ClientURLs...)
	}
	return urls, nil
}

// answerAsEmpty stands in for etcd on the peer port, and tells the others that this member knows of no cluster.
func answerAsEmpty(c config) (stop func(), _ error) {
	address, err := url.Parse(c.ListenPeerURL)
	if err != nil {
		return nil, fmt.Errorf("listen-peer-urls: %w", err)
	}
	identity, err := c.Security.info().ServerConfig()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address.Host)
	if err != nil {
		return nil, err
	}
	server := &http.Server{TLSConfig: identity, ReadHeaderTimeout: askTimeout, ErrorLog: log.New(io.Discard, "", 0)}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != membersPath {
			// Running members send raft's messages here. They would take 403 or 410 for their own removal.
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "[]")
	})
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return func() { _, _ = server.Close(), listener.Close() }, nil
}
