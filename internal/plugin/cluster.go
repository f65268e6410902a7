package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vpa-breaker/vpa-breaker/internal/decide"
	"github.com/vpa-breaker/vpa-breaker/internal/owner"
	"github.com/vpa-breaker/vpa-breaker/internal/preflight"
	"github.com/vpa-breaker/vpa-breaker/internal/startup"
	"github.com/vpa-breaker/vpa-breaker/internal/view"
	"github.com/vpa-breaker/vpa-breaker/internal/watch"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// patience bounds the wait for lists, and for a custom target's /scale.
const patience = 30 * time.Second

// cluster is the updater's view, loaded as the user.
type cluster struct {
	*view.View
	preflight *preflight.Runner
}

// load keeps a view of one namespace, or of all, until ctx ends.
func (s *invocation) load(ctx context.Context, namespace string, nodeFit bool) (*cluster, error) {
	// This fails at once and by name, where a cache would keep trying.
	if _, err := s.dynamic.Resource(owner.VPAResource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, fmt.Errorf("list VPAs: %w", err)
	}
	checker, err := startup.New(s.config, logr.Discard())
	if err != nil {
		return nil, err
	}
	if err := checker.Require(ctx, view.Permissions(namespace)...); err != nil {
		return nil, err
	}
	missing, err := checker.Missing(ctx, preflight.NodePermission)
	if err != nil {
		return nil, err
	}
	sources, err := watch.NewClient(s.config)
	if err != nil {
		return nil, err
	}
	c, group := &cluster{}, watch.NewGroup(logr.Discard(), patience/2)
	c.View, err = view.New(ctx, group, sources, view.Config{
		REST: s.config, Scope: watch.Filter{Namespace: namespace}, OnChange: func(types.NamespacedName) {}, Log: logr.Discard(),
	})
	if err != nil {
		return nil, err
	}
	var nodes *preflight.Nodes
	if nodeFit && len(missing) == 0 {
		nodes = preflight.WatchNodes(group, sources)
	}
	if c.preflight, err = preflight.New(s.config, nodes, c.Charged); err != nil {
		return nil, err
	}
	go group.Run(ctx)
	return c, wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		return group.Synced(), group.Check()
	})
}

// workload waits for a custom target to be read.
func (c *cluster) workload(ctx context.Context, key types.NamespacedName) (decide.Workload, error) {
	var w decide.Workload
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		var exists bool
		if w, exists = c.Workload(key); !exists {
			return false, fmt.Errorf("there is no VPA %s in namespace %s", key.Name, key.Namespace)
		}
		return w.Target.Reason != v1alpha1.ReasonStarting, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		w.Target.Reason, err = v1alpha1.ReasonTargetUnreadable, nil
	}
	return w, err
}

// subject is what a command is about: NAME, TYPE/NAME or TYPE NAME.
type subject struct{ kind, name string }

func subjectOf(args []string) (subject, error) {
	parts := strings.Split(strings.Join(args, "/"), "/")
	switch {
	case len(parts) > 2 || slices.Contains(parts, ""):
		return subject{}, errors.New("give a VPA's name, or TYPE/NAME")
	case len(parts) == 1:
		return subject{"vpa", parts[0]}, nil
	default:
		return subject{strings.ToLower(parts[0]), parts[1]}, nil
	}
}

func (s subject) is(kinds ...string) bool { return slices.Contains(kinds, s.kind) }
func (s subject) isVPA() bool {
	return s.is("vpa", "vpas") || strings.HasPrefix(s.kind, "verticalpodautoscaler")
}
func (s subject) isPod() bool { return s.is("po", "pod", "pods") }

// findVPA returns the VPA that governs a subject.
func (s *invocation) findVPA(ctx context.Context, c *cluster, sub subject) (types.NamespacedName, error) {
	key := types.NamespacedName{Namespace: s.namespace, Name: sub.name}
	if sub.isVPA() {
		return key, nil
	}
	var candidates []types.NamespacedName
	if sub.isPod() {
		p := c.Pod(s.namespace, sub.name)
		if p == nil {
			return key, fmt.Errorf("there is no pod %s with a controller in namespace %s", sub.name, s.namespace)
		}
		if vpa, err := c.Owners.Resolve(ctx, view.OwnerOf(p), p.Labels); vpa != nil || err != nil {
			if err == nil {
				key.Name = vpa.Name
			}
			return key, err
		}
	} else {
		ref, err := s.refOf(sub)
		if err != nil {
			return key, err
		}
		candidates = c.Owners.VPAsOver(ref)
	}
	// Of several VPAs on one workload, the one that has the pods is the one that counts.
	for i, candidate := range candidates {
		if w, err := c.workload(ctx, candidate); err != nil || len(w.Pods) > 0 || i == len(candidates)-1 {
			return candidate, err
		}
	}
	return key, fmt.Errorf("no VPA governs %s/%s in namespace %s", sub.kind, sub.name, s.namespace)
}

func (s *invocation) refOf(sub subject) (owner.Ref, error) {
	mapper, err := s.kube.ToRESTMapper()
	if err != nil {
		return owner.Ref{}, err
	}
	kind, err := mapper.KindFor(schema.ParseGroupResource(sub.kind).WithVersion(""))
	if err != nil {
		return owner.Ref{}, fmt.Errorf("the server has no resource type %q: %w", sub.kind, err)
	}
	return owner.NewRef(s.namespace, kind.GroupVersion().String(), kind.Kind, sub.name), nil
}
