package main

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/apiclient"
)

// startDiscarding runs this program again, as a client with the watches that a server has opened.
func startDiscarding(t *task, s *scenario.Scenario, like *scenario.Server) *proc.Process {
	var watches []string
	for _, r := range like.API.Seen(func(r fault.Request) bool { return r.Watch }) {
		query := url.Values{
			"watch": {"true"}, "allowWatchBookmarks": {"true"},
			"fieldSelector": r.Query["fieldSelector"], "labelSelector": r.Query["labelSelector"],
		}
		watches = append(watches, r.Path+"?"+query.Encode())
	}
	slices.Sort(watches)
	self, err := os.Executable()
	t.must(err)
	account := s.NewServer(like.Command)
	p, err := proc.Start(proc.Spec{
		Path: self, Args: append([]string{"--discard=" + account.Kubeconfig}, slices.Compact(watches)...), Log: filepath.Join(s.Dir, account.Account.Name+".log"),
	})
	t.must(err)
	t.Cleanup(func() {
		if !p.Running() {
			t.Errorf("the client that discards has ended: %s", p.Log())
		}
		p.Kill()
	})
	return p
}

// discard reads watches in the encoding that our servers ask for, and decodes nothing. It returns only with an error.
func discard(kubeconfig string, watches []string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(apiclient.Unthrottled(config))
	if err != nil {
		return err
	}
	read := func(ctx context.Context, watch string) error {
		// Any list tells the present resource version.
		now, err := client.Namespaces().List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		events, err := client.RESTClient().Get().RequestURI(watch).Param("resourceVersion", now.ResourceVersion).
			SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON).Stream(ctx)
		if err != nil {
			return err
		}
		defer events.Close()
		_, err = io.Copy(io.Discard, events)
		return err
	}
	group, ctx := errgroup.WithContext(context.Background())
	for _, watch := range watches {
		group.Go(func() (err error) {
			// An API server ends a watch that falls behind.
			for err == nil {
				err = read(ctx, watch)
			}
			return fmt.Errorf("%s: %w", watch, err)
		})
	}
	return group.Wait()
}
