package admit

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"
)

// The limits of a request. Past one, the refusal is immediate and is no failure of the webhook.
const (
	// MaxBodyBytes is more than the 3 MiB that the API server accepts.
	MaxBodyBytes = 5 << 20
	// MaxContainers applies to a pod's containers and to its init containers.
	MaxContainers = 1000
	// MaxReadingBytes is the memory for bodies that are arriving, enough for
	// 4,096 usual ones. To make room, the slowest is cut off.
	MaxReadingBytes = 64 << 20
	// MaxWaitingBytes is the same for requests that wait for the API server.
	MaxWaitingBytes = 64 << 20

	// usualBody is the size of a new buffer, and maxReusedBody of the largest one kept.
	usualBody     = 16 << 10
	maxReusedBody = 64 << 10
)

// refusal is an error that is the caller's doing.
type refusal struct {
	status int
	cause  error
}

func (r refusal) Error() string { return r.cause.Error() }

func badRequest(cause error) refusal { return refusal{http.StatusBadRequest, cause} }

var (
	errTooLarge = refusal{http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %d bytes", MaxBodyBytes)}
	errTooMany  = refusal{http.StatusTooManyRequests, errors.New("too many requests at once")}
)

func checkHeaders(r *http.Request) error {
	if r.Method != http.MethodPost {
		return refusal{http.StatusMethodNotAllowed, errors.New("send an AdmissionReview with POST")}
	}
	if contentType := r.Header.Get("Content-Type"); contentType != "application/json" {
		if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != "application/json" {
			return refusal{http.StatusUnsupportedMediaType, fmt.Errorf("the Content-Type is %.60q, not application/json", contentType)}
		}
	}
	if r.ContentLength > MaxBodyBytes {
		return errTooLarge
	}
	return nil
}

// readBody fills x.body. The buffer grows with what arrives, not with what is
// announced, so a silent client holds next to nothing.
func (h *Handler) readBody(w http.ResponseWriter, r *http.Request, x *exchange) error {
	x.body = x.body[:0]
	ticket := h.reading.Enter(cap(x.body), func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) })
	defer ticket.Leave()
	for {
		if size := len(x.body); size == cap(x.body) {
			more := min(size, MaxBodyBytes+1-size)
			if !ticket.Grow(more) {
				return errTooMany
			}
			x.body = append(make([]byte, 0, size+more), x.body...)
		}
		n, err := r.Body.Read(x.body[len(x.body):cap(x.body)])
		x.body = x.body[:len(x.body)+n]
		switch {
		case len(x.body) > MaxBodyBytes:
			return errTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return badRequest(fmt.Errorf("the body did not arrive whole: %w", err))
		}
	}
}
