package proc

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// tick is the unit of CPU time in /proc, on every Linux.
const tick = 10 * time.Millisecond

// Usage is what a process has used so far.
type Usage struct {
	CPU          time.Duration // user and system
	RSS, PeakRSS int64         // bytes
}

// Usage reads the kernel's account of a running process. It needs Linux.
func (p *Process) Usage() (Usage, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return Usage{}, err
	}
	// The program's name, in brackets, may hold spaces.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	_, rss, _ := strings.Cut(string(status), "VmRSS:")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var user, system, rssKiB, peakKiB int64
	for into, text := range map[*int64]string{&user: fields[11], &system: fields[12], &rssKiB: rss, &peakKiB: peak} {
		if _, err := fmt.Sscan(text, into); err != nil {
			return Usage{}, fmt.Errorf("read the usage of %s: %w", p.Spec.Path, err)
		}
	}
	return Usage{CPU: time.Duration(user+system) * tick, RSS: rssKiB << 10, PeakRSS: peakKiB << 10}, nil
}
