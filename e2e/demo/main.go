// Command demo tells vpa-breaker's story on a local control plane, from live data.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

func main() {
	keep := flag.Bool("keep", false, "leave the cluster running until interrupted, and print its kubeconfig")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	d := &demo{ctx: ctx}
	done := make(chan struct{})
	go func() { // Fatalf ends this goroutine
		defer close(done)
		d.run(*keep)
	}()
	<-done
	for _, cleanup := range slices.Backward(d.cleanups) {
		cleanup()
	}
	stop()
	if d.failed {
		os.Exit(1)
	}
}

func (d *demo) run(keep bool) {
	fmt.Println("Building the two servers, and starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler.")
	for _, command := range []tools.Command{tools.Admission, tools.Updater} {
		if _, err := tools.Build(d.ctx, command); err != nil {
			d.Fatalf("%v", err)
		}
	}
	s := scenario.Alone(d, cluster.Options{})
	story{s: s, start: time.Now()}.tell()
	if keep {
		fmt.Printf("\nThe cluster runs until Ctrl-C. In another shell:\n  export KUBECONFIG=%s\n  kubectl get pods,vpa,evictionbreakers -n %s\n",
			s.Cluster.Kubeconfig, s.Namespace)
		fmt.Printf("Metrics: http://%s/metrics (updater), http://%s/metrics (webhook). Logs: %s\n", s.Updater.Address, s.Webhook.Address, s.Dir)
		<-d.ctx.Done()
	}
}

// demo stands in for a test, so that the story is told in the scenarios' words and checked as they are.
type demo struct {
	ctx      context.Context
	cleanups []func()
	failed   bool
}

func (d *demo) Name() string             { return "demo" }
func (d *demo) Context() context.Context { return d.ctx }
func (d *demo) Helper()                  {}
func (d *demo) Cleanup(f func())         { d.cleanups = append(d.cleanups, f) }
func (d *demo) Failed() bool             { return d.failed && d.ctx.Err() == nil }

func (d *demo) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (d *demo) Errorf(format string, args ...any) {
	d.failed = true
	d.Logf(format, args...)
}

func (d *demo) Fatalf(format string, args ...any) {
	d.Errorf(format, args...)
	runtime.Goexit()
}
