package local

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"syscall"

	"oarlock.dev/oarlock/deploy/local/internal/node"
	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
)

const (
	// nodeProcessName, as the name that the executable is run under, makes it the node.
	nodeProcessName = "oarlock-node"
	// reportFD is a pipe to which the node writes reportReady, or else why it cannot start.
	reportFD    = 3
	reportReady = "ready"
)

// initCalled keeps a program that forgot Init from being started again as itself, over and over.
var initCalled bool

// Init must be the first call in main, or in TestMain, of a program that calls Start.
// If this process is the cluster's node, Init does not return.
func Init() {
	initCalled = true
	if os.Args[0] != nodeProcessName {
		return
	}
	syscall.CloseOnExec(reportFD)
	report := os.NewFile(reportFD, "report")
	var config node.Config
	err := json.NewDecoder(os.Stdin).Decode(&config)
	if err == nil {
		err = node.Start(context.Background(), config)
	}
	if errors.As(err, &node.SetupError{}) {
		err = withAdvice(err, config.Rootless)
	}
	if err != nil {
		fmt.Fprint(report, err)
		os.Exit(1)
	}
	fmt.Fprint(report, reportReady)
	report.Close()
	select {}
}

// startNode returns once the node takes pods.
func (c *Cluster) startNode(ctx context.Context) error {
	if !initCalled {
		return errors.New("a program must call local.Init before it starts a cluster with a node")
	}
	var mounts []sandbox.Mount
	for _, m := range *cmp.Or(c.options.Mounts, &[]Mount{}) {
		mounts = append(mounts, sandbox.Mount(m))
	}
	config, err := json.Marshal(node.Config{
		Name:        NodeName,
		Dir:         c.folder.state("node"),
		BinDir:      c.options.BinDir,
		HelperImage: HelperImage,
		ImageDir:    c.options.ImageDir,
		Mounts:      mounts,
		Secrets:     map[string]map[string][]byte{StoreSecret: c.storeSecret()},
		Gateway:     netip.MustParsePrefix(gatewayIP + "/16"),
		Rootless:    sandbox.Rootless(),
		APIServer:   netip.MustParseAddrPort(c.apiAddress()),
		Token:       c.folder.AdminToken,
		CA:          c.folder.Credentials.CA,
		Server:      c.folder.Credentials.Server,
	})
	if err != nil {
		return err
	}
	reports, report, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	p, err := startProcess("the node", &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{nodeProcessName},
		Dir:         "/",
		Stdin:       bytes.NewReader(config),
		ExtraFiles:  []*os.File{report},
		SysProcAttr: sandbox.Isolate(),
	}, c.folder.log("node"))
	report.Close()
	if err != nil {
		return withAdvice(err, sandbox.Rootless())
	}

	defer context.AfterFunc(ctx, func() { reports.Close() })()
	text, err := io.ReadAll(reports)
	if string(text) == reportReady {
		c.supervise(p)
		return nil
	}
	p.kill()
	switch {
	case err != nil:
		return p.explain(fmt.Errorf("start the node: %w", cmp.Or(ctx.Err(), err)))
	case len(text) == 0:
		return p.failure()
	default:
		return fmt.Errorf("start the node: %s", text)
	}
}

// withAdvice says how to allow the namespaces that the node needs.
func withAdvice(err error, rootless bool) error {
	const inContainer = "In a container, start that with --privileged. Or use another cluster, with --kubeconfig."
	if !rootless {
		return fmt.Errorf("%w\nThe local node needs Linux 5.12 or later, and permission to make namespaces and mounts.\n%s", err, inContainer)
	}
	return fmt.Errorf(`%w
Without root, the local node needs Linux 5.12 or later, and user namespaces. If the system forbids them, one of these allows them:
  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0   (Ubuntu 24.04 and later)
  sudo sysctl kernel.unprivileged_userns_clone=1               (Debian)
  sudo sysctl user.max_user_namespaces=15000                   (others)
%s`, err, inContainer)
}
