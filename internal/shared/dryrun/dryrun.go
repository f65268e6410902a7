// Package dryrun names what the updater can ask of the webhook in a dry run. The
// request goes as the field manager, so the pod is just what its controller would send.
package dryrun

// Manager is the field manager of a dry run.
type Manager string

// Presized asks the webhook to take the size that the pod comes with for the approved one.
const Presized Manager = "vpa-breaker-presized"
