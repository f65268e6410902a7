package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// bareMachine hides every program and setting, and returns the only folder on PATH.
func bareMachine(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv(envTools, "")
	t.Setenv(envNoDownload, "")
	return dir
}

func script(t *testing.T, dir, name, body string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheSettingComesBeforePathUnlessItsVersionIsWrong(t *testing.T) {
	onPath := script(t, bareMachine(t), "prog", "echo v1.30.1 v1.34.1")
	setting := t.TempDir()
	t.Setenv(envTools, setting)
	inSetting := script(t, setting, "prog", "echo v1.34.3")

	for version, want := range map[string]string{"v1.34.": inSetting, "v1.30.": onPath} {
		got, err := find(t.Context(), "prog", source{versionArg: "--version", versionText: version}, t.TempDir())
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", version, got, err, want)
		}
	}
}

func TestCondaInstallsOnce(t *testing.T) {
	path, home := bareMachine(t), t.TempDir()
	conda := script(t, path, "mamba", `/bin/mkdir -p "$5/bin" && echo "$9" > "$5/bin/prog"`)
	for range 2 {
		got, err := find(t.Context(), "prog", source{conda: "pkg=1.2"}, home)
		if err != nil {
			t.Fatal(err)
		}
		if text, _ := os.ReadFile(got); string(text) != "pkg=1.2\n" || !strings.HasPrefix(got, home) {
			t.Fatalf("%s holds %q", got, text)
		}
		_ = os.Remove(conda)
	}
}

func TestDownload(t *testing.T) {
	program := []byte("the program")
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	content := fstest.MapFS{"v1/README": {Data: []byte("text")}, "v1/prog": {Data: program}}
	if err := errors.Join(files.AddFS(content), files.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"prog":        {Data: program},
		"prog.sha256": {Data: fmt.Appendf(nil, "%x", sha256.Sum256(program))},
		"prog.tar.gz": {Data: archive.Bytes()},
		"SUMS":        {Data: fmt.Appendf(nil, "00  other.tar.gz\n%x  prog.tar.gz\n", sha256.Sum256(archive.Bytes()))},
	}))
	defer server.Close()

	for _, tc := range []struct{ name, file, sums, wantErr string }{
		{"a bare program", "prog", "prog.sha256", ""},
		{"an archive", "prog.tar.gz", "SUMS", ""},
		{"a wrong checksum", "prog.tar.gz", "prog.sha256", "has the checksum"},
		{"no checksum", "prog", "SUMS", "no checksum for prog"},
		{"no such release", "gone", "prog.sha256", "404"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			bareMachine(t)
			home := t.TempDir()
			src := source{conda: "pkg", url: server.URL + "/" + tc.file, checksums: server.URL + "/" + tc.sums}
			_, err := find(t.Context(), "prog", src, home)
			got, _ := os.ReadFile(filepath.Join(home, "pkg", "bin", "prog"))
			switch {
			case tc.wantErr == "":
				if err != nil || !bytes.Equal(got, program) {
					t.Errorf("got %q, %v", got, err)
				}
			case got != nil:
				t.Errorf("installed %q", got)
			case err == nil || !strings.Contains(err.Error(), tc.wantErr) || !strings.Contains(err.Error(), "Install it"):
				t.Errorf("got %v, want %q and what to install", err, tc.wantErr)
			}
		})
	}
}
