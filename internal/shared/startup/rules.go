package startup

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// noNamespace can have no RoleBinding, so its rules are those that hold in every namespace.
const noNamespace = "_"

// listed reports whether the rules of our identity grant a verb. One request lists them all, where a
// review asks for one verb. What they do not grant may still be allowed, by an authorizer other than RBAC.
func (c *Checker) listed(ctx context.Context, p Permission, verb string) bool {
	wanted := rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{p.Resource.Group}, Resources: []string{p.Resource.Resource}}
	if p.Subresource != "" {
		wanted.Resources[0] += "/" + p.Subresource
	}
	if p.Name != "" {
		wanted.ResourceNames = []string{p.Name}
	}
	for _, namespace := range []string{noNamespace, p.Namespace} {
		if namespace == "" {
			continue
		}
		if covered, _ := validation.Covers(c.rulesIn(ctx, namespace), []rbacv1.PolicyRule{wanted}); covered {
			return true
		}
	}
	return false
}

// rulesIn asks once for each namespace. After a failure it knows no rules there.
func (c *Checker) rulesIn(ctx context.Context, namespace string) []rbacv1.PolicyRule {
	c.mu.Lock()
	defer c.mu.Unlock()
	rules, asked := c.rules[namespace]
	if asked {
		return rules
	}
	review, err := c.client.SelfSubjectRulesReviews().Create(ctx,
		&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}, metav1.CreateOptions{})
	if err == nil {
		for _, r := range review.Status.ResourceRules {
			rules = append(rules, rbacv1.PolicyRule{Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames})
		}
	}
	c.rules[namespace] = rules
	return rules
}
