package webhook

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/cli"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/owner"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/startup"
	"github.com/vpa-breaker/vpa-breaker/internal/webhook/registration"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

var (
	leases  = coordinationv1.Resource("leases")
	secrets = corev1.SchemeGroupVersion.WithResource("secrets")
)

// checkCluster fails on what the webhook cannot work without, and warns of what
// only one of its features needs.
func (o *options) checkCluster(ctx context.Context, env *cli.Env) error {
	if err := env.Checker.RequireCRD(ctx, owner.VPAResource, startup.InstallVPACRD); err != nil {
		return err
	}
	if err := env.Checker.Require(ctx, o.permissions(env)...); err != nil {
		return err
	}

	served, err := env.Checker.Served(ctx, v1alpha1.Resource)
	if err != nil {
		return err
	}
	if !served {
		env.Log.Info("New pods get the recommendation until the CRD "+v1alpha1.Resource.GroupResource().String()+" is installed", "remedy", startup.InstallBreakerCRD)
	}
	follow := []string{"list", "watch"}
	sizes := startup.Permission{Resource: v1alpha1.Resource.GroupResource(), Namespace: env.Scope.Namespace, Verbs: follow}
	cluster := startup.Permission{Resource: v1alpha1.Resource.GroupResource(), Namespace: env.Namespace, Name: v1alpha1.ClusterName, Verbs: follow}
	events := startup.Permission{Resource: corev1.Resource("events"), Namespace: env.Scope.Namespace, Verbs: follow}
	marks := startup.Permission{Resource: leases, Namespace: o.leaseHome(env), Verbs: []string{"get", "list", "watch", "update"}}
	return env.Checker.Recommend(ctx,
		startup.Optional{Permission: sizes, Otherwise: "new pods get the recommendation, and rollback is off"},
		startup.Optional{Permission: cluster, Otherwise: "the pods of a VPA that the updater has not seen get the recommendation"},
		startup.Optional{Permission: events, Otherwise: "the VPA's own updater goes unnoticed, and would loop"},
		startup.Optional{Permission: marks, Otherwise: "a healthy replica can hide a failing one"})
}

func (o *options) permissions(env *cli.Env) []startup.Permission {
	needs := append(owner.Permissions(env.Scope.Namespace),
		startup.Permission{Resource: leases, Namespace: o.leaseHome(env), Name: o.leaseName, Verbs: []string{"get", "update"}},
		startup.Permission{Resource: leases, Namespace: o.leaseHome(env), Verbs: []string{"create"}})
	configurations := registration.Resource.GroupResource()
	if o.register || o.secret != "" {
		needs = append(needs, startup.Permission{Resource: configurations, Name: o.configName, Verbs: []string{"get", "patch"}})
	}
	if o.register {
		needs = append(needs, startup.Permission{Resource: configurations, Verbs: []string{"create"}})
	}
	if o.secret != "" {
		// Not create, which cannot be confined to a name: the Secret may be provided empty.
		needs = append(needs, startup.Permission{Resource: secrets.GroupResource(), Namespace: env.Namespace, Name: o.secret, Verbs: []string{"get", "update"}})
	}
	return needs
}
