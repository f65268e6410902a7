package admit

import (
	"errors"
	"fmt"

	"github.com/vpa-breaker/vpa-breaker/internal/shared/dryrun"
	"github.com/vpa-breaker/vpa-breaker/internal/shared/jsonscan"
)

// review is the part of an AdmissionReview that decides what happens. Its bytes
// are parts of the request's body.
type review struct {
	apiVersion []byte
	uid        []byte

	group, version, resource, subresource []byte
	operation, namespace                  []byte
	object, oldObject                     []byte
	fieldManager                          []byte
	dryRun                                bool

	// pod is set if the review is of a pod's creation.
	pod pod
}

func (r *review) createsPod() bool {
	return len(r.group) == 0 && string(r.version) == "v1" && string(r.resource) == "pods" && len(r.subresource) == 0 &&
		(string(r.operation) == "CREATE" || len(r.operation) == 0)
}

func (r *review) asks(what dryrun.Manager) bool {
	return r.dryRun && string(r.fieldManager) == string(what)
}

func (r *review) writesVPA() bool {
	return string(r.group) == "autoscaling.k8s.io" && string(r.resource) == "verticalpodautoscalers" &&
		string(r.operation) != "DELETE"
}

// decode fills r from a body, reusing r's memory.
func (r *review) decode(body []byte) error {
	if len(body) == 0 {
		return errors.New("the body is empty")
	}
	r.pod.reset()
	*r = review{pod: r.pod}

	var kind []byte
	var hasRequest, hasPod bool
	s := jsonscan.New(body)
	s.Object(func(key []byte) {
		switch string(key) {
		case "apiVersion":
			r.apiVersion = s.Text()
		case "kind":
			kind = s.Text()
		case "request":
			hasRequest = !s.Null()
			if hasRequest {
				hasPod = r.scanRequest(&s)
			}
		default:
			s.Skip()
		}
	})
	switch err := s.End(); {
	case err != nil:
		return err
	case len(kind) > 0 && string(kind) != "AdmissionReview":
		return fmt.Errorf("the kind is %.40q, not AdmissionReview", kind)
	case !hasRequest:
		return errors.New("the review has no request")
	case len(r.uid) == 0:
		return errors.New("the request has no uid")
	case len(r.resource) == 0:
		return errors.New("the request names no resource")
	case r.object == nil && (r.createsPod() || r.writesVPA()):
		return errors.New("the request has no object")
	case r.createsPod() && !hasPod:
		s = jsonscan.New(r.object)
		r.pod.scan(&s)
		return s.End()
	}
	return nil
}

// scanRequest reads the pod in the same pass if the resource comes before the
// object, as it does from an API server, and reports whether it did.
func (r *review) scanRequest(s *jsonscan.Scanner) (hasPod bool) {
	s.Object(func(key []byte) {
		switch string(key) {
		case "uid":
			r.uid = s.Text()
		case "resource":
			r.scanResource(s)
		case "subResource":
			r.subresource = s.Text()
		case "operation":
			r.operation = s.Text()
		case "namespace":
			r.namespace = s.Text()
		case "object":
			switch {
			case s.Null():
			case r.createsPod():
				r.object, hasPod = s.Span(func() { r.pod.scan(s) }), true
			default:
				r.object = s.Raw()
			}
		case "dryRun":
			r.dryRun = !s.Null() && s.Bool()
		case "options":
			s.Member("fieldManager", func() { r.fieldManager = s.Text() })
		case "oldObject":
			if !s.Null() {
				r.oldObject = s.Raw()
			}
		default:
			s.Skip()
		}
	})
	return hasPod
}

func (r *review) scanResource(s *jsonscan.Scanner) {
	s.Object(func(key []byte) {
		switch string(key) {
		case "group":
			r.group = s.Text()
		case "version":
			r.version = s.Text()
		case "resource":
			r.resource = s.Text()
		default:
			s.Skip()
		}
	})
}
