//go:build slow

package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
)

func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	out, err := proc.Output(t.Context(), dir, program, args...)
	must(t, err)
	return strings.TrimSpace(out)
}

func untar(t *testing.T, archive io.Reader) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		files[header.Name], err = io.ReadAll(entries)
		must(t, err)
	}
}

func TestReleaseImagesAreTheChartsAndHoldOneStaticBinary(t *testing.T) {
	dist := t.TempDir()
	output(t, root, "make", "image", "DIST="+dist)
	m := render(t, "")
	for _, server := range []string{"updater", "admission"} {
		wanted := get[appsv1.Deployment](t, m, "Deployment/"+name+"-"+server).Spec.Template.Spec.Containers[0].Image
		for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
			files := untar(t, strings.NewReader(read(t, filepath.Join(dist, server+"-"+arch+".tar"))))
			var images []struct {
				Config           string
				RepoTags, Layers []string
			}
			must(t, json.Unmarshal(files["manifest.json"], &images))
			var image struct {
				Architecture string
				Config       struct {
					User       string
					Entrypoint []string
				}
			}
			must(t, json.Unmarshal(files[images[0].Config], &image))
			must(t, expect(images[0].RepoTags[0] == wanted, "the chart wants %s, not %v", wanted, images[0].RepoTags))
			must(t, expect(image.Architecture == arch && image.Config.User == "65532:65532", "the image is %+v", image))

			layer, err := gzip.NewReader(bytes.NewReader(files[images[0].Layers[0]]))
			must(t, err)
			content := untar(t, layer)
			binary := content[strings.TrimPrefix(image.Config.Entrypoint[0], "/")]
			program, err := elf.NewFile(bytes.NewReader(binary))
			must(t, err)
			must(t, expect(len(content) == 1 && program.Machine == machine && program.Section(".interp") == nil, "%s is not one static binary for %s", server, arch))
			if arch == runtime.GOARCH {
				path := filepath.Join(dist, server)
				must(t, os.WriteFile(path, binary, 0o700))
				line := output(t, dist, path, "--version")
				must(t, expect(strings.Contains(line, " "+wanted[strings.LastIndex(wanted, ":")+1:]+" "), "%s says %q", wanted, line))
			}
		}
	}
}

func TestReleaseInstallsFromGit(t *testing.T) {
	const module = "github.com/vpa-breaker/vpa-breaker"
	dir := t.TempDir()
	output(t, root, "git", "clone", "--quiet", "--bare", ".", filepath.Join(dir, "origin"))
	commit := output(t, dir, "git", "--git-dir=origin", "rev-parse", "HEAD")[:12]
	for key, value := range map[string]string{
		"GOBIN": dir, "GOPRIVATE": module, "GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_COUNT": "1",
		"GIT_CONFIG_KEY_0": "url.file://" + dir + "/origin.insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
	} {
		t.Setenv(key, value)
	}
	output(t, dir, "go", "install", module+"/cmd/...@"+commit)

	commands := strings.Fields(output(t, dir, "git", "--git-dir=origin", "ls-tree", "--name-only", "HEAD:cmd"))
	for _, command := range commands {
		line := output(t, dir, filepath.Join(dir, command), "--version")
		must(t, expect(strings.Contains(line, " v"), "%s does not know its version: %q", command, line))
	}
}
