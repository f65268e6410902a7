package main

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPushGivesTheSameIndexOfBothArchitecturesEachTime(t *testing.T) {
	logins := t.TempDir() // so that the user's own are not read
	must(t, os.WriteFile(logins+"/config.json", []byte("{}"), 0o600))
	t.Setenv("DOCKER_CONFIG", logins)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	o := options{root: t.TempDir(), out: t.TempDir(), registry: strings.TrimPrefix(server.URL, "http://") + "/team", version: "v1", architectures: "amd64,arm64", push: true}
	program := &fstest.MapFile{Data: []byte("package main\nfunc main() {}\n")}
	must(t, os.CopyFS(o.root, fstest.MapFS{"go.mod": {Data: []byte("module m\n")}, "cmd/updater/main.go": program, "cmd/admission/main.go": program}))
	tag, err := name.NewTag(o.registry + "/admission:v1")
	must(t, err)

	digests := map[v1.Hash]bool{}
	for range 2 {
		must(t, o.run(t.Context()))
		index, err := remote.Index(tag)
		must(t, err)
		must(t, validate.Index(index))
		listed, err := index.IndexManifest()
		must(t, err)
		if m := listed.Manifests; len(m) != 2 || m[0].Platform.String() != "linux/amd64" || m[1].Platform.String() != "linux/arm64" {
			t.Fatalf("the index lists %+v", m)
		}
		digest, err := index.Digest()
		must(t, err)
		digests[digest] = true
	}
	if len(digests) != 1 {
		t.Errorf("two builds gave %v", digests)
	}
}
