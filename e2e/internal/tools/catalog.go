package tools

import (
	"fmt"
	"runtime"
	"strings"
)

// Program is the name of an executable.
type Program string

// The programs that Find can provide.
const (
	Etcd              Program = "etcd"
	APIServer         Program = "kube-apiserver"
	ControllerManager Program = "kube-controller-manager"
	Scheduler         Program = "kube-scheduler"
	Kubectl           Program = "kubectl"
	Helm              Program = "helm"
	GolangciLint      Program = "golangci-lint"
	Prometheus        Program = "prometheus"
	Promtool          Program = "promtool"
)

// DefaultKubernetes is the version that the tests run on unless told otherwise.
const DefaultKubernetes = "1.34.3"

// The releases that are downloaded where there is no conda.
const (
	etcdVersion       = "3.5.21"
	helmVersion       = "4.2.0"
	golangciVersion   = "2.12.2"
	prometheusVersion = "3.5.0"
)

// source says where a program comes from.
type source struct {
	conda     string // a conda-forge package, with its version if that matters
	url       string // the official release: the program itself, or a .tar.gz that holds it
	checksums string // the release's SHA-256 sums

	debian []string // packages that may hold a program which conda-forge lacks

	// A copy that is already on the machine is used only if, run with versionArg, it prints versionText.
	versionArg, versionText string
}

func catalog(kubernetes string) map[Program]source {
	platform := runtime.GOOS + "-" + runtime.GOARCH
	github := func(conda, repo, version, archive, sums string) source {
		base := "https://github.com/" + repo + "/releases/download/v" + version + "/"
		return source{conda: conda, url: base + archive + platform + ".tar.gz", checksums: base + sums}
	}
	kube := func(conda string, p Program) source {
		url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/%s/%s/%s", kubernetes, runtime.GOOS, runtime.GOARCH, p)
		return source{conda: conda + "=" + kubernetes, url: url, checksums: url + ".sha256"}
	}
	minor := kubernetes[:strings.LastIndex(kubernetes, ".")+1]
	checked := func(s source, versionArgs, versionText string) source {
		s.versionArg, s.versionText = versionArgs, versionText
		return s
	}
	server := func(p Program) source { return checked(kube("kubernetes-server", p), "--version", "v"+minor) }
	helm := "https://get.helm.sh/helm-v" + helmVersion + "-" + platform + ".tar.gz"
	prometheus := github("prometheus", "prometheus/prometheus", prometheusVersion, "prometheus-"+prometheusVersion+".", "sha256sums.txt")
	release := "golangci-lint-" + golangciVersion + "-"

	linter := github("golangci-lint="+golangciVersion, "golangci/golangci-lint", golangciVersion, release, release+"checksums.txt")

	return map[Program]source{
		APIServer:         server(APIServer),
		ControllerManager: server(ControllerManager),
		Scheduler:         server(Scheduler),
		Kubectl:           checked(kube("kubernetes-client", Kubectl), "version --client", "Client Version: v"+minor),
		Etcd:              github("etcd", "etcd-io/etcd", etcdVersion, "etcd-v"+etcdVersion+"-", "SHA256SUMS"),
		Helm:              {conda: "kubernetes-helm=" + helmVersion, url: helm, checksums: helm + ".sha256sum", versionArg: "version", versionText: `"v4.`},
		GolangciLint:      checked(linter, "--version", "version "+golangciVersion),
		Prometheus:        prometheus,
		Promtool:          {debian: []string{"promtool", "prometheus"}, url: prometheus.url, checksums: prometheus.checksums},
	}
}
