package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
)

// Release is the folder with an earlier commit's commands and CRDs.
type Release string

// Program returns the path of one of the release's commands.
func (r Release) Program(c Command) string { return filepath.Join(string(r), c.Name()) }

// CRDs returns the paths of the release's CRDs.
func (r Release) CRDs() ([]string, error) {
	return filepath.Glob(filepath.Join(string(r), "crds", "*.yaml"))
}

// BuildRelease builds a commit of the repository's own history, unless an earlier run has.
func BuildRelease(ctx context.Context, commit string) (Release, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	home := filepath.Join(root, ".tools", "releases")
	unlock, err := lock(home)
	if err != nil {
		return "", err
	}
	defer unlock()
	dir := filepath.Join(home, commit)
	// The CRDs come last, so an interrupted build is done again.
	crds := filepath.Join(dir, "crds")
	if exists(crds) {
		return Release(dir), nil
	}
	source, err := os.MkdirTemp(home, "source-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	archive := filepath.Join(source, "source.tar")
	if _, err := proc.Output(ctx, root, "git", "archive", "--output", archive, commit); err != nil {
		return "", fmt.Errorf("commit %s must be in the repository's history; a shallow clone needs git fetch --unshallow: %w", commit, err)
	}
	if _, err := proc.Output(ctx, source, "tar", "-xf", archive); err != nil {
		return "", err
	}
	// Go would stamp the programs with the commit of the repository around them.
	if _, err := proc.Output(ctx, source, "go", "build", "-buildvcs=false", "-o", dir+string(filepath.Separator), "./cmd/..."); err != nil {
		return "", err
	}
	return Release(dir), os.Rename(filepath.Join(source, "deploy", "helm", "vpa-breaker", "crds"), crds)
}
