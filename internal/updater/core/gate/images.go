package gate

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/sizing"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/model"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// imagesAvailable keeps a Ready pod while a sibling cannot get its image or its
// configuration, or has a template that fails at any size. Its replacement would need the same.
func imagesAvailable(f model.Facts, candidates []model.Candidate) Verdict {
	lacking, failing := map[types.UID]model.Hold{}, model.Hold{}
	for _, p := range f.Pods {
		if on := f.Stored.Probation; on != nil && on.Cleared == model.TemplateOf(p) && p.Live() && !p.Ready && f.Purpose != model.Rollback && !f.TakenBack() {
			failing = model.Holdf(v1alpha1.ReasonReplacementFailing, "pod %s fails at the old size as at the new, and a replacement would too", p.Name)
		}
		for _, t := range p.Troubles {
			if t.Missing != "" && p.Live() {
				lacking[p.Owner.UID] = model.Holdf(v1alpha1.ReasonReplacementFailing,
					"container %s of pod %s lacks its image or configuration (%s), and a replacement would too", t.Container, p.Name, t.Missing)
			}
		}
	}
	return keep(f, candidates, func(c model.Candidate) model.Hold {
		switch {
		case !c.Pod.Scheduled && !c.Untried && c.Rescues():
			// It has not run, and the approved size may find a node.
			return model.Hold{}
		case failing.Set() && (c.Pod.Ready && c.Replaces || sizing.Shrinks(c.Pod.Size, c.Size, sizing.Rounding)):
			return failing
		case c.Replaces && c.Pod.Ready:
			return lacking[c.Pod.Owner.UID]
		default:
			return model.Hold{}
		}
	})
}
