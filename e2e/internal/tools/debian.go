package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
)

// unpackDebian takes one program out of the first of the packages that has it.
// It keeps package lists of its own, so it needs no root and installs nothing.
func unpackDebian(ctx context.Context, packages []string, dst string) error {
	if len(packages) == 0 {
		return errors.New("no package is known")
	}
	if err := os.MkdirAll(filepath.Dir(dst), 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(dst), "apt-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.MkdirAll(filepath.Join(dir, "lists", "partial"), 0o750); err != nil {
		return err
	}
	apt := func(args ...string) error {
		own := []string{"-qq", "-o", "Dir::State::Lists=" + filepath.Join(dir, "lists"), "-o", "Dir::Cache=" + dir}
		_, err := proc.Output(ctx, dir, "apt-get", append(own, args...)...)
		return err
	}
	failures := apt("update") // one unreachable source need not matter
	for _, name := range packages {
		if err := apt("download", name); err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		files, _ := filepath.Glob(filepath.Join(dir, name+"_*.deb"))
		if len(files) == 0 {
			continue
		}
		if _, err := proc.Output(ctx, dir, "dpkg-deb", "--extract", files[0], "root"); err != nil {
			return err
		}
		if program := filepath.Join(dir, "root", "usr", "bin", filepath.Base(dst)); exists(program) {
			return os.Rename(program, dst)
		}
	}
	return errors.Join(fmt.Errorf("none of %v has %s", packages, filepath.Base(dst)), failures)
}
