// Command image builds the servers' container images with no container engine
// and no base image. It is a module of its own, so that the servers do not
// depend on registry clients.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

type options struct {
	root, out, registry, version, architectures string
	push                                        bool
}

func main() {
	var o options
	flag.StringVar(&o.root, "root", ".", "The repository's top folder.")
	flag.StringVar(&o.out, "out", "dist", "Folder for the images.")
	flag.StringVar(&o.registry, "registry", "", "What precedes /updater and /admission in the images' names.")
	flag.StringVar(&o.version, "version", "", "The images' tag, and what --version prints.")
	flag.StringVar(&o.architectures, "arch", "amd64,arm64", "Architectures, separated by commas.")
	flag.BoolVar(&o.push, "push", false, "Push too, with the credentials of docker login or podman login.")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := o.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func (o *options) run(ctx context.Context) error {
	if o.push && strings.HasPrefix(o.registry, "localhost/") {
		return errors.New("name the registry to push to: make push REGISTRY=registry.example.com/team")
	}
	if err := os.MkdirAll(o.out, 0o750); err != nil {
		return err
	}
	for _, server := range []string{"updater", "admission"} {
		if err := o.publish(ctx, server); err != nil {
			return fmt.Errorf("%s: %w", server, err)
		}
	}
	return nil
}

// publish writes an archive for each architecture and an OCI layout with all of them.
func (o *options) publish(ctx context.Context, server string) error {
	tag, err := name.NewTag(o.registry+"/"+server+":"+o.version, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("REGISTRY must start with a host, and VERSION must be a valid tag: %w", err)
	}
	var index v1.ImageIndex = empty.Index
	for arch := range strings.SplitSeq(o.architectures, ",") {
		platform := v1.Platform{OS: "linux", Architecture: arch}
		binary, err := compile(ctx, o.root, server, o.version, platform)
		if err != nil {
			return err
		}
		image, err := assemble(server, o.version, platform, binary)
		if err != nil {
			return err
		}
		if err := tarball.WriteToFile(filepath.Join(o.out, server+"-"+arch+".tar"), tag, image); err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}

	dir := filepath.Join(o.out, server+".oci")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	stored, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := stored.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": o.version})); err != nil {
		return err
	}
	if o.push {
		if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("push: %w", err)
		}
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", tag, digest)
	return nil
}
