package main

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fault"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/fleet"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/scenario"
	"github.com/vpa-breaker/vpa-breaker/pkg/apis/v1alpha1"
)

// unpaced leaves the pace of the first writes to the API server. At the default, 30,000 take ten minutes.
const unpaced = "--kube-api-qps=2000"

// records measures what it costs that every workload has a record. The fleet is served, and its records are real.
func records(t *task, set settings) {
	s := apiOnly(t)
	like, all := specimen(t, s), fleet.New(set.recorded, set.namespaces)
	for i := range set.namespaces {
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: team-%d}}`, i))
	}
	in := install(s, sides[ours])

	// The updater has no way to run without records, but for VPAs in mode Off. What else
	// it saves on those counts as the records' cost, which errs against us.
	t.Logf("measuring the servers with no records")
	off, baseline := *like, prepare(s, sides[ours].updater)
	off.VPA = like.VPA.DeepCopy()
	off.VPA.Spec.UpdatePolicy.UpdateMode = new(vpav1.UpdateModeOff)
	all.Serve(in.webhook.API, like)
	all.Serve(baseline.API, &off)
	began := time.Now()
	start(in.webhook, unpaced)
	start(baseline, unpaced)
	awaitRecords(t, s, began)
	without := [2]memory{memoryAtRest(t, in.webhook), memoryAtRest(t, baseline)}
	baseline.Kill()
	t.must(scenario.Expect(countRecords(t, s) == 0, "VPAs in mode Off have records"))

	t.Logf("writing %d records", len(all))
	all.Serve(in.updater.API, like)
	began = time.Now()
	start(in.updater, unpaced)
	awaitRecords(t, s, began)
	stored := countRecords(t, s)
	t.must(scenario.Expect(stored == len(all), "%d of %d workloads have a record", stored, len(all)))
	settle(t, in.updater.Process)
	ofWorkload := func(r fault.Request) bool { return write(r) && strings.Contains(r.Path, "/namespaces/team-") }
	first := in.updater.API.Seen(ofWorkload)

	firstPeak := usage(t, in.updater.Process).PeakRSS

	// The baseline has written nothing either.
	t.Logf("starting another updater")
	in.updater.Kill()
	began = time.Now()
	start(in.updater, unpaced)
	awaitRecords(t, s, began)
	settle(t, in.updater.Process)
	again := len(in.updater.API.Seen(ofWorkload)) - len(first)

	t.Logf("leaving them alone for %v", set.quiet)
	since := time.Now()
	t.sleep(set.quiet)
	idle := requests(in.webhook, since, write) + requests(in.updater, since, write)

	table(fmt.Sprintf("%d idle records", len(all)), "Measure", "With records", "Without", "Added", "Goal")
	alone(fmt.Sprintf("Seconds for the first writes, with `%s`", unpaced), first[len(first)-1].At.Sub(first[0].At).Seconds(), goal{})
	alone("Updater's peak RSS through the first writes, MiB", mebibytes(firstPeak), goal{})
	alone("First writes for each workload", float64(len(first))/float64(len(all)), atMost(1))
	alone("Writes of them by a new updater", float64(again), atMost(0))
	alone(fmt.Sprintf("Writes beyond Leases in %v, both servers", set.quiet), idle, atMost(0))
	added := func(measure string, with, without int64) {
		more := mebibytes(with - without)
		cells(measure, figure(mebibytes(with)), figure(mebibytes(without)), figure(more), goal{"< 100", func(p pair) bool { return p[ours] < 100 }}.verdict(pair{more}))
	}
	for i, name := range []string{"Webhook", "Updater"} {
		with := memoryAtRest(t, in.servers()[i])
		added(name+"'s live heap, MiB", with.heap, without[i].heap)
		added(name+"'s peak RSS, MiB", with.peak, without[i].peak)
		set.profile(t, in.servers()[i], "records-heap", "heap?gc=1")
	}
}

// write matches any that keeps no Lease, dry runs included.
func write(r fault.Request) bool { return r.Method != http.MethodGet && notUpkeep(r) }

// awaitRecords waits until the scenario's updater, started since a time, has given every workload its record.
func awaitRecords(t *task, s *scenario.Scenario, since time.Time) {
	s.Within(10*time.Minute, func() error {
		record, err := fleet.ReadRecord(t.ctx, s.Cluster, s.System, v1alpha1.ClusterName)
		if err != nil {
			return err
		}
		return scenario.Expect(!record.Status.ApprovingSince.Time.Before(since.Truncate(time.Second)), "the first records are still being written")
	})
}

// countRecords leaves out the cluster's.
func countRecords(t *task, s *scenario.Scenario) int {
	page, err := s.Cluster.Dynamic.Resource(v1alpha1.Resource).List(t.ctx, metav1.ListOptions{Limit: 1})
	t.must(err)
	count := len(page.Items) - 1
	if more := page.GetRemainingItemCount(); more != nil {
		count += int(*more)
	}
	return count
}

// memory is in bytes. The peak of RSS depends on when the collector happened to run, and the live heap does not.
type memory struct{ heap, peak int64 }

func memoryAtRest(t *task, v *scenario.Server) memory {
	settle(t, v.Process)
	m := memory{peak: usage(t, v.Process).PeakRSS}
	pprof(t, v, "heap?gc=1") // pools take two collections to empty
	_, stats, _ := strings.Cut(string(pprof(t, v, "heap?gc=1&debug=1")), "\n# HeapAlloc = ")
	_, err := fmt.Sscan(stats, &m.heap)
	t.must(err)
	return m
}
