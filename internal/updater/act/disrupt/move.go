package disrupt

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/annotations"
	"github.com/vpa-breaker/vpa-breaker/internal/updater/core/pods"
)

// detachPatch returns the strategic merge patch that moves a pod from its ReplicaSet to the Deployment.
func detachPatch(p *pods.Pod, holder pods.Owner) []byte {
	return move(p, p.Owner, holder, new(p.Owner.Name+"/"+string(p.Owner.UID)))
}

// GiveBackPatch returns the one that gives a detached pod back. If its ReplicaSet has gone,
// the garbage collector then deletes the pod.
func GiveBackPatch(p *pods.Pod) []byte { return move(p, *p.Holder, p.Owner, nil) }

// ownerPatch adds an owner, or with a directive removes one.
type ownerPatch struct {
	Directive  string    `json:"$patch,omitempty"`
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Name       string    `json:"name,omitempty"`
	UID        types.UID `json:"uid"`
	Controller bool      `json:"controller,omitempty"`
	Block      bool      `json:"blockOwnerDeletion,omitempty"`
}

// move hands the pod to another controller, and sets or removes its mark. Other owners stay.
func move(p *pods.Pod, from, to pods.Owner, mark *string) []byte {
	type metadata struct {
		UID         types.UID          `json:"uid"`
		Annotations map[string]*string `json:"annotations"`
		Owners      []ownerPatch       `json:"ownerReferences"`
	}
	// Strings and booleans cannot fail to encode.
	patch, _ := json.Marshal(map[string]metadata{"metadata": {p.UID, map[string]*string{annotations.DetachedFrom: mark}, []ownerPatch{
		{Directive: "delete", UID: from.UID},
		{APIVersion: to.APIVersion, Kind: to.Kind, Name: to.Name, UID: to.UID, Controller: true, Block: mark == nil},
	}}})
	return patch
}
