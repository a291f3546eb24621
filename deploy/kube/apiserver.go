package main

import (
	"context"
	"net"
	"slices"

	"github.com/spf13/pflag"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
)

var apiServerDefaults = []string{
	"--authorization-mode=RBAC",
	"--anonymous-auth=false",
	"--allow-privileged",
	"--advertise-address=127.0.0.1",
	"--service-cluster-ip-range=10.96.0.0/16",
	"--service-account-issuer=https://kubernetes.default.svc",
	"--kubelet-preferred-address-types=InternalIP",
	// Nothing routes Services here, and an endpoint may not be a loopback address.
	"--endpoint-reconciler-type=none",
	// These add taints and finalizers that only controllers which do not run here would remove.
	"--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection",
}

type apiServer struct {
	run      func(context.Context) error
	loopback *rest.Config
}

// newAPIServer puts kube-apiserver together as its own command does, but on a socket that is already open.
func newAPIServer(ctx context.Context, listener net.Listener, o settings) (*apiServer, error) {
	opts, err := apiServerOptions(ctx, listener,
		slices.Concat(apiServerDefaults, []string{"--etcd-servers=" + o.etcd.endpoint}, o.apiServerArgs))
	if err != nil {
		return nil, err
	}
	config, err := app.NewConfig(opts)
	if err != nil {
		return nil, err
	}
	front := config.Aggregator.GenericConfig
	front.EffectiveVersion = moduleVersion{front.EffectiveVersion}
	generic := config.KubeAPIs.ControlPlane.Generic
	generic.SkipOpenAPIInstallation = !o.openAPI
	generic.DisabledPostStartHooks.Insert(rbacrest.PostStartHookName)
	if err := generic.AddPostStartHook("default-roles", createDefaultRoles); err != nil {
		return nil, err
	}
	completed, err := config.Complete()
	if err != nil {
		return nil, err
	}
	server, err := app.CreateServerChain(completed)
	if err != nil {
		return nil, err
	}
	prepared, err := server.PrepareRun()
	if err != nil {
		return nil, err
	}
	return &apiServer{run: prepared.Run, loopback: server.GenericAPIServer.LoopbackClientConfig}, nil
}

func apiServerOptions(ctx context.Context, listener net.Listener, args []string) (options.CompletedOptions, error) {
	opts := options.NewServerRunOptions()
	flags := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, set := range opts.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	if err := flags.Parse(args); err != nil {
		return options.CompletedOptions{}, err
	}
	opts.SecureServing.Listener = listener
	opts.SecureServing.BindPort = listener.Addr().(*net.TCPAddr).Port
	if err := opts.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return options.CompletedOptions{}, err
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	completed, err := opts.Complete(ctx)
	if err != nil {
		return options.CompletedOptions{}, err
	}
	return completed, utilerrors.NewAggregate(completed.Validate())
}
