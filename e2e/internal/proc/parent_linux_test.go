package proc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestChildDiesWithAKilledParent(t *testing.T) {
	const role = "PROC_TEST_PARENT"
	if log := os.Getenv(role); log != "" {
		child, err := Start(Spec{Path: "sleep", Args: []string{"60"}, Log: log})
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println(child.PID())
		<-child.Done()
		return
	}

	dir := t.TempDir()
	parent, err := Start(Spec{
		Path: os.Args[0], Args: []string{"-test.run=^" + t.Name() + "$"},
		Env: []string{role + "=" + filepath.Join(dir, "child")}, Log: filepath.Join(dir, "parent"),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Kill()
	var pid int
	if err := parent.Await(t.Context(), func() error { _, err := fmt.Sscanln(parent.Log(), &pid); return err }); err != nil {
		t.Fatal(err)
	}
	alive := func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err == nil && !strings.Contains(string(stat), ") Z ")
	}
	if !alive() {
		t.Fatal("the child never ran")
	}

	parent.Kill()

	gone := func(context.Context) (bool, error) { return !alive(), nil }
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, 10*time.Second, true, gone) != nil {
		t.Errorf("process %d outlived its parent", pid)
	}
}
