// Package cli is the life of a server process: its common flags, logs, metrics
// and probes, its connection to the API server, and its signals.
package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/startup"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/version"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/watch"
)

// Env is what Main sets up for a server.
type Env struct {
	Log logr.Logger
	// REST has the flags' rate limit, and its clients do not retry on Retry-After.
	REST *rest.Config
	// Scope holds the namespaces in which the server acts.
	Scope watch.Filter
	// Namespace is the server's own: $NAMESPACE, else kube-system.
	Namespace string
	// Identity is unique to this process.
	Identity string
	// Metrics is the default registry, which upstream's metric packages use too.
	Metrics prometheus.Registerer
	Checker *startup.Checker
	// Caches is empty and not running. Its metric is registered.
	Caches  *watch.Group
	Sources *watch.Client
	// Live serves /health-check and passes until it is set. Ready serves /ready
	// and fails until it is set.
	Live, Ready Probe
}

// Main parses the arguments, calls run, and returns the process's exit code.
// run's context ends at SIGTERM or SIGINT; a second signal kills the process.
func Main(flags *Flags, args []string, run func(context.Context, *Env) error) int {
	switch err := flags.ParseAndCheck(args); {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Printf("Usage of %s:\n%s", flags.Name(), flags.FlagUsages())
		return 0
	case err != nil:
		fmt.Fprintf(os.Stderr, "%s: %v\nRun with --help to list the flags.\n", flags.Name(), err)
		return 2
	case flags.version:
		fmt.Println(version.Line(flags.Name()))
		return 0
	}
	log := flags.startLogging(os.Stderr)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)

	err := flags.serve(ctx, log, run)
	signalled := ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx)))
	if err != nil && !signalled {
		log.Error(err, "Cannot run")
		return 1
	}
	log.Info("Stopped")
	return 0
}

func (f *Flags) serve(ctx context.Context, log logr.Logger, run func(context.Context, *Env) error) error {
	env, err := f.newEnv(log)
	if err != nil {
		return err
	}
	stop, err := f.serveStatus(env)
	if err != nil {
		return err
	}
	defer stop()
	log.Info("Starting", "program", f.Name(), "version", version.Get())
	followMemoryLimit(ctx, log, memlimit.FromCgroup)
	return run(ctx, env)
}

func (f *Flags) newEnv(log logr.Logger) (*Env, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("read the host name: %w", err)
	}
	env := &Env{
		Log:       log,
		Scope:     f.Scope(),
		Namespace: cmp.Or(os.Getenv("NAMESPACE"), metav1.NamespaceSystem),
		Identity:  hostname + "_" + strings.ToLower(rand.Text()[:8]),
		Metrics:   prometheus.DefaultRegisterer,
		Caches:    watch.NewGroup(log, f.staleAfter),
	}
	env.Ready.Set(func() error { return errors.New("starting") })
	if err := CheckNamespace("$NAMESPACE", env.Namespace); err != nil {
		return nil, err
	}
	if env.REST, err = f.restConfig(); err != nil {
		return nil, err
	}
	if env.Sources, err = watch.NewClient(env.REST); err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	if env.Checker, err = startup.New(env.REST, log); err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return env, env.Metrics.Register(env.Caches)
}

func (f *Flags) restConfig() (config *rest.Config, err error) {
	if f.kubeconfig != "" {
		if config, err = clientcmd.BuildConfigFromFlags("", f.kubeconfig); err != nil {
			return nil, fmt.Errorf("--kubeconfig: %w", err)
		}
	} else if config, err = rest.InClusterConfig(); err != nil {
		return nil, fmt.Errorf("outside a cluster, set --kubeconfig: %w", err)
	}
	config.QPS, config.Burst = float32(f.qps), int(f.burst)
	config.UserAgent = f.Name() + "/" + version.Get()
	config.WarningHandler = rest.NoWarnings{}
	return apiclient.NoRetries(config), nil
}
