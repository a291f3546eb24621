package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apps "k8s.io/client-go/kubernetes/typed/apps/v1"

	"oarlock.dev/oarlock/internal/install"
)

func newRotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate gossip|etcd",
		Short: "Replace the gossip key, or the bundled etcd's certificate",
		Long: `Rotate replaces a Secret's content in three steps, each followed by a rolling restart of the pods that use it:
the new credential is accepted, then used, and then is all that is accepted. If it is cut short, run it again.`,
		ValidArgs: []string{"gossip", "etcd"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	new(installationFlags).bind(command, 20*time.Minute, func(ctx context.Context, in *installation, args []string) error {
		client, err := apps.NewForConfig(in.config)
		if err != nil {
			return badInput(err)
		}
		replicas := deployment(client.Deployments(in.namespace), install.ServiceAccount)
		if args[0] == "gossip" {
			return rotate(ctx, in, install.GossipSecret, install.RotateGossipKey, replicas)
		}
		return rotate(ctx, in, install.EtcdSecret, install.RotateCertificate,
			statefulSet(client.StatefulSets(in.namespace), install.EtcdSecret), replicas)
	})
	return command
}

func rotate(
	ctx context.Context, in *installation, name string, plan func(install.SecretData) (install.Rotation, error), users ...workload,
) error {
	// A replica that is drained, or has handed back, is never ready, so the wait for its restart would never end.
	desired, err := install.ReadDesiredState(ctx, in.client, in.namespace)
	if err == nil {
		err = refuseIfHandedBack(&desired)
	}
	if err != nil {
		return err
	}
	for _, name := range desired.Drained {
		if _, err := in.client.Pods(in.namespace).Get(ctx, name, metav1.GetOptions{}); err == nil {
			return badInput(fmt.Errorf("replica %q is drained: `oarlock drain --undo` comes first", name))
		}
	}
	// A rotation that was cut short may have left a restart under way.
	for _, user := range users {
		fmt.Fprintf(in.log, "Waiting for every pod of %s to be ready\n", user.name)
		if err := user.await(ctx); apierrors.IsNotFound(err) {
			return badInput(fmt.Errorf("namespace %s has no %s, whose pods are to be restarted", in.namespace, user.name))
		} else if err != nil {
			return err
		}
	}
	secrets := in.client.Secrets(in.namespace)
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	rotation, err := plan(secret.Data)
	if err != nil {
		return fmt.Errorf("the Secret %s: %w", name, err)
	}
	for step, data := range rotation {
		secret.Data = data
		if secret, err = secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
			return err
		}
		for _, user := range users {
			fmt.Fprintf(in.log, "Step %d of %d: restarting %s\n", step+1, len(rotation), user.name)
			if err := user.restart(ctx); err != nil {
				return err
			}
		}
	}
	return in.conclude(map[string]string{"secret": name}, "Secret %s is replaced.", name)
}
