package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/telemetry"
)

// runFilter is `oarlock-controller filter`, the sidecar of Argo's controller.
func runFilter(args []string) error {
	var o controller.FilterOptions
	flags := pflag.NewFlagSet(program+" filter", pflag.ContinueOnError)
	flags.StringVar(&o.InstanceID, "instance-id", "", "the instanceID in Argo's ConfigMap")
	flags.StringVar(&o.Pod, "pod", os.Getenv("POD_NAME"), "the `name` of the pod that the filter is in")
	flags.StringVar(&o.Address, "address", "127.0.0.1:6062", "the `HOST:PORT` at which Argo's controller reaches the filter")
	flags.StringVar(&o.ProbeAddress, "http-address", fmt.Sprint(":", argocontroller.FilterProbePort), "the `HOST:PORT` of /healthz")
	flags.StringVar(&o.Kubeconfig, "write-kubeconfig", argocontroller.FilterKubeconfig, "the `file` that leads Argo's controller here")
	flags.BoolVar(&o.Check, "check", false, "only check the permissions of the pod's service account, and exit")
	level := flags.String("loglevel", "info", "debug, info, warn or error")
	format := flags.String("log-format", "text", "text or json")
	err := flags.Parse(args)
	if err != nil {
		return err
	}
	if o.Log, err = telemetry.NewLogger(os.Stderr, *level, *format); err != nil {
		return err
	}
	cluster := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	if o.REST, err = cluster.ClientConfig(); err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	if o.Namespace, _, err = cluster.Namespace(); err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	return controller.RunFilter(ctx, o)
}
