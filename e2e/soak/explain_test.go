//go:build slow

package soak

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/audit"
)

// How much a failure prints. The rest is in the files that it keeps.
const (
	mostViolations = 10
	mostStories    = 3
)

func (r *run) history() *History {
	history, err := Read(r.Requests(func(audit.Request) bool { return true }))
	r.Must(err)
	return history
}

// check ends the run if the audit log so far shows a violation.
func (r *run) check() *History {
	history := r.history()
	violations := rules.Check(history)
	for _, v := range violations[:min(len(violations), mostViolations)] {
		r.T.Errorf("%v", v)
		r.suspects = append(r.suspects, WorkloadOf(v.Request.Name))
	}
	if len(violations) > 0 {
		r.T.Fatalf("%d violations", len(violations))
	}
	return history
}

// explain tells the story of the workloads that a failed run suspects, and keeps its logs and profiles.
func (r *run) explain() {
	if !r.T.Failed() {
		return
	}
	dir, err := os.MkdirTemp("", "vpa-breaker-soak-")
	r.Must(err)
	r.Must(errors.Join(
		os.CopyFS(dir, os.DirFS(r.Dir)),
		os.Link(filepath.Join(r.Cluster.Dir, "audit.log"), filepath.Join(dir, "audit.log")),
		os.WriteFile(filepath.Join(dir, "journal"), []byte(strings.Join(r.journal, "\n")), 0o600)))

	history := r.history()
	suspects := slices.Compact(r.suspects)
	for _, name := range suspects[:min(len(suspects), mostStories)] {
		mentions := regexp.MustCompile(`\b` + name + `\b`)
		story := slices.Clone(history.Story(name))
		if len(story) == 0 {
			continue
		}
		first, last := story[0], story[len(story)-1]
		for _, line := range r.journal {
			if mentions.MatchString(line) || strings.Contains(line, "FAULT") && first < line && line < last {
				story = append(story, line)
			}
		}
		slices.Sort(story)
		for _, updater := range r.updaters {
			for line := range strings.SplitSeq(updater.Log(), "\n") {
				if mentions.MatchString(line) {
					story = append(story, updater.Account.Name+": "+line)
				}
			}
		}
		r.T.Logf("== the story of %s\n%s", name, strings.Join(story, "\n"))
	}
	r.T.Logf("make soak DURATION=%v SEED=%d failed; its logs and profiles are in %s", *duration, *seed, dir)
}
