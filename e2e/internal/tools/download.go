package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// download writes a program from its official release to dst, if the checksum holds.
func download(ctx context.Context, src source, dst string) error {
	if os.Getenv(envNoDownload) != "" {
		return fmt.Errorf("%s is set", envNoDownload)
	}
	sums, err := fetch(ctx, src.checksums)
	if err != nil {
		return err
	}
	want, ok := checksumOf(path.Base(src.url), string(sums))
	if !ok {
		return fmt.Errorf("%s has no checksum for %s", src.checksums, path.Base(src.url))
	}
	data, err := fetch(ctx, src.url)
	if err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(data)); got != want {
		return fmt.Errorf("%s has the checksum %s, not %s", src.url, got, want)
	}
	if strings.HasSuffix(src.url, ".tar.gz") {
		if data, err = extract(data, filepath.Base(dst)); err != nil {
			return fmt.Errorf("look for %s in %s: %w", filepath.Base(dst), src.url, err)
		}
	}
	if err := os.MkdirAll(filepath.Dir(dst), 0o750); err != nil {
		return err
	}
	if err := os.WriteFile(dst+".part", data, 0o700); err != nil {
		return err
	}
	return os.Rename(dst+".part", dst)
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}

// checksumOf reads sha256sum's format, or a file that holds one bare sum.
func checksumOf(name, sums string) (string, bool) {
	if fields := strings.Fields(sums); len(fields) == 1 {
		return fields[0], true
	}
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == name {
			return fields[0], true
		}
	}
	return "", false
}

func extract(archive []byte, name string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg && path.Base(header.Name) == name {
			return io.ReadAll(files)
		}
	}
}
