package audit

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLogOfAKilledAPIServer(t *testing.T) {
	const head = `{"kind":"Event","apiVersion":"audit.k8s.io/v1","verb":"create","objectRef":{"resource":"pods","subresource":"eviction"},`
	path := filepath.Join(t.TempDir(), "audit.log")
	if err := os.WriteFile(path, []byte(head+`"auditID":"lost","stage":"RequestReceived"}
`+head+`"auditID":"lost","sta`+head+`"auditID":"whole","stage":"RequestReceived"}
`+head+`"auditID":"whole","stage":"ResponseComplete","responseStatus":{"code":201}}
`), 0o600); err != nil {
		t.Fatal(err)
	}
	calls, err := Follow(path).Select(Request.EvictionCall)
	if err != nil || len(calls) != 2 || calls[0].Eviction() || !calls[1].Eviction() {
		t.Errorf("want one call unanswered and one granted, got %v, %v", calls, err)
	}
}
