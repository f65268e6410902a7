package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
)

// startDiscarding runs this program again, as a client with the watches that a server has opened.
func startDiscarding(t *task, s *scenario.Scenario, like *scenario.Server) *proc.Process {
	now, err := s.Cluster.Client.CoreV1().Namespaces().List(t.ctx, metav1.ListOptions{})
	t.must(err)
	var watches []string
	for _, r := range like.API.Seen(func(r fault.Request) bool { return r.Watch }) {
		query := url.Values{
			"watch": {"true"}, "resourceVersion": {now.ResourceVersion}, "allowWatchBookmarks": {"true"},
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

// discard reads watches in the encoding that our servers ask for, and decodes nothing. It returns when one ends.
func discard(kubeconfig string, watches []string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(context.Background())
	for _, watch := range watches {
		group.Go(func() error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+watch, nil)
			if err != nil {
				return err
			}
			request.Header.Set("Accept", strings.Join([]string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON}, ","))
			reply, err := client.Do(request)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			_, err = io.Copy(io.Discard, reply.Body)
			return errors.Join(fmt.Errorf("%s has ended: %s", watch, reply.Status), err)
		})
	}
	return group.Wait()
}
