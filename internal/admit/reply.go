package admit

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	upstream "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/metrics/admission"
)

// The API server's bounds on a webhook's timeout, and its default.
const (
	minTimeout     = time.Second
	maxTimeout     = 30 * time.Second
	defaultTimeout = 10 * time.Second
)

var (
	jsonContentType = []string{"application/json"}
	errCallerLeft   = errors.New("the caller left before the reply")
)

// decision is the answer to a review. The zero value admits the object unchanged.
type decision struct {
	resource  upstream.AdmissionResource
	namespace string
	// patch is in base64, as it is sent.
	patch []byte
	// denial and warnings are JSON.
	denial, warnings []byte
}

func encodePatch(patch []byte) []byte { return base64.StdEncoding.AppendEncode(nil, patch) }

func decodePatch(patch []byte) string {
	plain, _ := base64.StdEncoding.AppendDecode(nil, patch)
	return string(plain)
}

func (d decision) appendReply(b []byte, r *review) []byte {
	b = append(b, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1`...)
	if string(r.apiVersion) == "admission.k8s.io/v1beta1" {
		b = append(b, "beta1"...)
	}
	b = appendString(append(b, `","response":{"uid":`...), r.uid)
	b = strconv.AppendBool(append(b, `,"allowed":`...), d.denial == nil)
	if d.denial != nil {
		b = append(append(b, `,"status":`...), d.denial...)
	}
	if d.warnings != nil {
		b = append(append(b, `,"warnings":`...), d.warnings...)
	}
	if d.patch != nil {
		b = append(append(append(b, `,"patchType":"JSONPatch","patch":"`...), d.patch...), '"')
	}
	return append(b, "}}"...)
}

func appendString(b, text []byte) []byte {
	if !slices.ContainsFunc(text, func(c byte) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }) {
		return append(append(append(b, '"'), text...), '"')
	}
	quoted, _ := json.Marshal(string(text))
	return append(b, quoted...)
}

// deliver sends the reply, and returns an error if it cannot have been of use.
// Time counts from the body's arrival: a slow sender is not our failure.
func deliver(w http.ResponseWriter, r *http.Request, reply []byte, received time.Time) error {
	if r.Context().Err() != nil {
		return errCallerLeft
	}
	w.Header()["Content-Type"] = jsonContentType
	if _, err := w.Write(reply); err != nil {
		return fmt.Errorf("%w: %w", errCallerLeft, err)
	}
	if took := time.Since(received); took > minTimeout && took > callerTimeout(r) {
		return fmt.Errorf("the reply took %s, past the caller's deadline", took.Round(time.Millisecond))
	}
	return nil
}

// callerTimeout is how long the API server said it would wait.
func callerTimeout(r *http.Request) time.Duration {
	timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil {
		return defaultTimeout
	}
	return min(max(timeout, minTimeout), maxTimeout)
}
