package e2e

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/cluster"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/controlplane"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

func TestServersTakeEveryFlagOfUpstream(t *testing.T) {
	t.Parallel()
	for ours, theirs := range map[tools.Command]tools.Command{tools.Admission: tools.UpstreamAdmission, tools.Updater: tools.UpstreamUpdater} {
		t.Run(ours.Name(), func(t *testing.T) {
			s := begin(t)
			path, err := tools.Build(t.Context(), theirs)
			s.Must(err)
			help, _ := proc.Output(t.Context(), "", path, "--help") // its exit code is of no interest
			flags := flagsIn(help)
			s.Must(expect(len(flags) > 30, "only %d flags in:\n%s", len(flags), help))

			// Upstream goes first, to show that the values are valid.
			for _, command := range []tools.Command{theirs, ours} {
				server := s.NewServer(command)
				server.Start(append(slices.Clone(flags), server.Flags()...)...)
				server.Kill()
			}
		})
	}
}

// flagsIn returns each flag of a help text, set to its default or to a sample of its type.
func flagsIn(help string) (flags []string) {
	samples := map[string]string{"severity": "INFO", "traceLocation": "", "quantity": "4", "mapStringBool": "InPlace=true", "moduleSpec": "main=1"}
	line := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)(?: (\w+))?  .*?(?:\(default "?([^ "]*)"?\))?$`)
	for _, match := range line.FindAllStringSubmatch(help, -1) {
		name, kind, value := match[1], match[2], match[3]
		if sample, ok := samples[kind]; ok {
			value = sample
		} else if kind == "" {
			value = cmp.Or(value, "false")
		} else if kind != "string" {
			value = cmp.Or(value, "0")
		}
		flags = append(flags, name+"="+value)
	}
	return flags
}

func TestBadFlagValueIsNamedAtStartUp(t *testing.T) {
	s := begin(t)
	for command, flags := range map[tools.Command][]string{
		tools.Admission: {"--health-min-success-ratio=1.5", "--health-window=-1s", "--min-tls-version=tls1_0", "--no-such-flag=1"},
		tools.Updater:   {"--eviction-tolerance=2", "--max-unverified=0", "--breaker-backoff-max=1ms", "--canary-soak=soon", "--no-such-flag=1"},
	} {
		for _, bad := range flags {
			name, _, _ := strings.Cut(strings.TrimLeft(bad, "-"), "=")
			s.NewServer(command).Refuses([]string{bad}, name)
		}
	}
}

func TestMissingPermissionIsNamedAtStartUp(t *testing.T) {
	s := begin(t)
	s.NewServer(tools.Updater, cluster.Read, cluster.Report).Refuses(nil, "pods/eviction")
	s.NewServer(tools.Admission, cluster.Read).Refuses(nil, "leases")
}

func TestMissingCRDIsNamedAtStartUp(t *testing.T) {
	t.Parallel()
	s := scenario.Alone(t, cluster.Options{WithoutOurCRDs: true, Options: controlplane.Options{APIOnly: true}})
	s.NewServer(tools.Updater).Refuses(nil, "evictionbreakers", "CRD")
}

func TestBadReviewGetsA4xxAndLeavesTheLeaseAlone(t *testing.T) {
	s := begin(t)
	webhook := s.StartWebhook(tools.Admission)
	s.AwaitRenewals()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: s.Cluster.CA.ClientTLS()}, Timeout: time.Minute}

	for _, body := range []string{"", "{", "{}", "null", `{"request":7}`} {
		resp, err := client.Post("https://"+proc.Loopback(webhook.Port)+"/", "application/json", strings.NewReader(body))
		s.Must(err)
		cause, err := io.ReadAll(resp.Body)
		s.Must(errors.Join(err, resp.Body.Close()))
		s.Must(expect(resp.StatusCode/100 == 4 && len(cause) > 0, "%q got %s: %s", body, resp.Status, cause))
	}

	s.Throughout(scenario.LeaseTimeout, leaseIsRenewed(s))
}
