package admit

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"time"
)

// The limits of a request. Past one, the refusal is immediate and is no failure of the webhook.
const (
	// MaxBodyBytes is more than the 3 MiB that the API server accepts.
	MaxBodyBytes = 5 << 20
	// MaxContainers applies to a pod's containers and to its init containers.
	MaxContainers = 1000
	// MaxReading is how many bodies may be arriving at once. One more cuts off the slowest.
	MaxReading = 4096
	// MaxWaiting is how many requests may wait for the API server at once.
	MaxWaiting = 4096

	// smallBody is the size up to which a body is always taken. Larger ones share largeBodyBudget.
	smallBody       = 64 << 10
	largeBodyBudget = 64 << 20
	firstRead       = 16 << 10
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
	ticket := h.reading.Enter(func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) })
	defer ticket.Leave()

	x.body = x.body[:0]
	for {
		if len(x.body) == cap(x.body) {
			more := min(max(len(x.body), firstRead), MaxBodyBytes+1-len(x.body))
			if len(x.body)+more > smallBody {
				x.charged += int64(more)
				if h.largeBodies.Add(int64(more)) > largeBodyBudget {
					return errTooMany
				}
			}
			x.body = slices.Grow(x.body, more)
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
