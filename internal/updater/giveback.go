package updater

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/cli"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/act/disrupt"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// giveBackAll gives every detached pod back. It is for when no updater is left to finish their surges.
func giveBackAll(ctx context.Context, env *cli.Env) error {
	client, err := metadata.NewForConfig(env.REST)
	if err != nil {
		return fmt.Errorf("make a client for pods: %w", err)
	}
	disruptor, err := disrupt.New(env.REST, func() bool { return false })
	if err != nil {
		return err
	}
	all := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(env.Scope.Namespace).List(ctx, options)
	})
	undo := model.Action{Verb: model.Undo}
	err = all.EachListItem(ctx, *env.Scope.Apply(metav1.ListOptions{}), func(object runtime.Object) error {
		if meta, ok := object.(*metav1.PartialObjectMetadata); ok {
			if p := pods.Trim(&corev1.Pod{ObjectMeta: meta.ObjectMeta}); p.Detached() && !p.Terminating {
				env.Log.Info("Giving a pod back", "pod", p.Namespace+"/"+p.Name, "replicaSet", p.Owner.Name)
				undo.Changes = append(undo.Changes, model.Change{Pod: p, Method: v1alpha1.MethodSurge})
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	if failure := disruptor.TakeBack(ctx, undo).Failure; failure != nil {
		return errors.New(failure.Message)
	}
	return nil
}
