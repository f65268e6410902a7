package jsonscan

import (
	"bytes"
	"errors"
	"fmt"
)

const (
	maxQuantityLength = 64
	maxExponentDigits = 2
)

// ErrOutOfRange is the cause of CheckQuantities' error for a quantity.
var ErrOutOfRange = errors.New("out of range")

// Path is a tree of keys, which passes through arrays. A leaf is nil.
type Path map[string]Path

// CheckQuantities returns an error if data is not JSON, or if a value at or
// below a leaf of paths is too long or has too large an exponent. Kubernetes'
// quantities are exact, so decoding or comparing "1e-999999999" takes minutes
// and gigabytes.
func CheckQuantities(data []byte, paths Path) error {
	s := New(data)
	s.checkQuantities(paths)
	return s.End()
}

func (s *Scanner) checkQuantities(paths Path) {
	switch s.peek() {
	case '[':
		s.Array(func() { s.checkQuantities(paths) })
	case '{':
		s.Object(func(key []byte) {
			if below, ok := paths.find(key); ok {
				s.checkQuantities(below)
			} else {
				s.Skip()
			}
		})
	default:
		if paths == nil {
			s.Quantity()
		} else {
			s.Skip()
		}
	}
}

// Quantity is Raw for a value that must be safe to decode as one.
func (s *Scanner) Quantity() []byte {
	raw := s.Raw()
	if absurd(raw) {
		s.Fail(fmt.Errorf("the quantity %.40s is %w", raw, ErrOutOfRange))
		return nil
	}
	return raw
}

// find ignores case, as encoding/json does when it decodes the checked document.
func (p Path) find(key []byte) (Path, bool) {
	for name, below := range p {
		if bytes.EqualFold(key, []byte(name)) {
			return below, true
		}
	}
	return nil, p == nil
}

func absurd(quantity []byte) bool {
	if len(quantity) > maxQuantityLength {
		return true
	}
	e := bytes.IndexAny(quantity, "eE")
	return e >= 0 && len(bytes.TrimLeft(bytes.Trim(quantity[e+1:], `" `), "+-0")) > maxExponentDigits
}
