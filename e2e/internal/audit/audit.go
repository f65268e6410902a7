// Package audit reads the API server's audit log: an account of what was done that owes
// nothing to the programs under test.
package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// Policy records every eviction and resize, and every request of a service account.
const Policy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  resources: [{group: "", resources: [pods/eviction, pods/resize]}]
- level: Metadata
  userGroups: ["system:serviceaccounts"]
- level: None
`

// Request is one request that reached the API server.
type Request struct {
	At, Done  time.Time // when it arrived, and when it was answered
	User      string
	Verb      string
	URI       string
	Resource  string // with its subresource, as in "pods/eviction"; empty for discovery
	Namespace string
	Name      string
	Code      int // 0 until it is answered, under a policy that logs arrivals

	Sent, Reply json.RawMessage // under a policy that logs bodies
}

// DryRun reports whether the request's URL asked for a dry run.
func (r Request) DryRun() bool { return strings.Contains(r.URI, "dryRun=") }

// Wrote reports whether the request changed something.
func (r Request) Wrote() bool {
	read := r.Verb == "get" || r.Verb == "list" || r.Verb == "watch"
	return !read && !r.DryRun() && r.Code != 0 && r.Code < http.StatusMultipleChoices
}

// EvictionCall reports whether the request asked for an eviction, granted or not.
func (r Request) EvictionCall() bool { return r.Resource == "pods/eviction" }

// Eviction reports whether the request took a pod away, by eviction or by deletion.
func (r Request) Eviction() bool {
	return r.Wrote() && (r.EvictionCall() || r.Resource == "pods" && r.Verb == "delete")
}

// Resize reports whether the request resized a pod in place.
func (r Request) Resize() bool { return r.Wrote() && r.Resource == "pods/resize" }

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s %s: %d", r.At.Format("15:04:05.000"), r.User, r.Verb, r.URI, r.Code)
}

// Log follows an audit log. It is safe for concurrent use.
type Log struct {
	path     string
	mu       sync.Mutex
	offset   int64
	requests []Request
	arrived  map[string]int // where the requests that await an answer are, by their ID
}

// Follow returns a reader of the file at path.
func Follow(path string) *Log { return &Log{path: path, arrived: map[string]int{}} }

// Select returns the requests logged so far that match.
func (l *Log) Select(match func(Request) bool) ([]Request, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.catchUp(); err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	var found []Request
	for _, r := range l.requests {
		if match(r) {
			found = append(found, r)
		}
	}
	return found, nil
}

type entry struct {
	AuditID, Stage, Verb, RequestURI         string
	RequestReceivedTimestamp, StageTimestamp time.Time
	RequestObject, ResponseObject            json.RawMessage
	User                                     struct{ Username string }
	ObjectRef                                struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus                           struct{ Code int }
}

// entryStart finds an entry behind half a line, which a killed API server may leave.
var entryStart = []byte(`{"kind":"Event","apiVersion":"audit.k8s.io/`)

func (l *Log) catchUp() error {
	f, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Seek(l.offset, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(f); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // half a line is read again next time
		} else if err != nil {
			return err
		}
		l.offset += int64(len(line))
		var e entry
		if err := json.Unmarshal(line[max(bytes.LastIndex(line, entryStart), 0):], &e); err != nil {
			return err
		}
		l.add(&e)
	}
}

func (l *Log) add(e *entry) {
	if e.Verb == "watch" && e.Stage != "ResponseStarted" {
		return // a watch is logged at both ends
	}
	ref := e.ObjectRef
	r := Request{
		At: e.RequestReceivedTimestamp, Done: e.StageTimestamp, User: e.User.Username, Verb: e.Verb, URI: e.RequestURI,
		Resource:  strings.TrimSuffix(ref.Resource+"/"+ref.Subresource, "/"),
		Namespace: ref.Namespace, Name: ref.Name, Code: e.ResponseStatus.Code,
		Sent: e.RequestObject, Reply: e.ResponseObject,
	}
	if i, ok := l.arrived[e.AuditID]; ok {
		delete(l.arrived, e.AuditID)
		l.requests[i] = r
		return
	}
	if e.Stage == "RequestReceived" {
		l.arrived[e.AuditID] = len(l.requests)
	}
	l.requests = append(l.requests, r)
}
