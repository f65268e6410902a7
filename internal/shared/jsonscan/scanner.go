// Package jsonscan picks a few fields out of a large JSON document in one pass,
// without allocating for the rest. What it skips it still validates. Keys are
// case-sensitive, as they are to the API server.
package jsonscan

import (
	"encoding/json"
	"fmt"
	"slices"
)

// MaxDepth is the deepest nesting accepted: the 10,000 levels that the API
// server's decoder allows an object, and room for what is wrapped around it.
const MaxDepth = 10_100

// Scanner reads one document. Each method that reads consumes one value, and
// takes null for the zero value. After the first error all do nothing.
type Scanner struct {
	data  []byte
	pos   int
	depth int
	err   error
}

// New returns a Scanner at the start of data. The bytes it returns are parts of data.
func New(data []byte) Scanner { return Scanner{data: data} }

// End returns the first error, counting anything left after the document as one.
func (s *Scanner) End() error {
	s.peek()
	if s.pos < len(s.data) {
		s.expected("the end")
	}
	return s.err
}

// Fail stops the scan with an error, unless it has one already.
func (s *Scanner) Fail(err error) {
	if s.err == nil {
		s.err, s.pos = err, len(s.data)
	}
}

func (s *Scanner) expected(what string) {
	if s.err == nil {
		s.Fail(fmt.Errorf("invalid JSON at byte %d of %d: expected %s", s.pos, len(s.data), what))
	}
}

// peek moves past white space and returns the next byte, or 0 at the end.
func (s *Scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
	}
	return 0
}

// Null consumes the next value only if it is null, and reports whether it was.
func (s *Scanner) Null() bool {
	if s.peek() != 'n' {
		return false
	}
	s.literal("null")
	return true
}

// Bool reads true or false.
func (s *Scanner) Bool() bool {
	if s.peek() == 't' {
		s.literal("true")
		return true
	}
	if !s.Null() {
		s.literal("false")
	}
	return false
}

// Text reads a string.
func (s *Scanner) Text() []byte {
	if s.Null() {
		return nil
	}
	return s.text()
}

// Object calls member for each key, in order. member must consume the value.
func (s *Scanner) Object(member func(key []byte)) {
	if s.Null() {
		return
	}
	for more := s.open('{', '}', "an object"); more; more = s.next('}') {
		key := s.text()
		s.colon()
		member(key)
	}
}

// Member reads an object, and calls read for the value of one key.
func (s *Scanner) Member(name string, read func()) {
	s.Object(func(key []byte) {
		if string(key) == name {
			read()
		} else {
			s.Skip()
		}
	})
}

// Array calls element for each one. element must consume it.
func (s *Scanner) Array(element func()) {
	if s.Null() {
		return
	}
	for more := s.open('[', ']', "an array"); more; more = s.next(']') {
		element()
	}
}

// Raw consumes any value and returns it as it is written.
func (s *Scanner) Raw() []byte { return s.Span(s.Skip) }

// Span returns what read consumes, as it is written.
func (s *Scanner) Span(read func()) []byte {
	s.peek()
	start := s.pos
	read()
	return s.data[start:s.pos]
}

// Nulled returns a copy of a span with null in place of a span within it.
func Nulled(outer, inner []byte) []byte {
	// Both end where the scanner's data does, as far as their capacity goes.
	start := cap(outer) - cap(inner)
	return slices.Concat(outer[:start], []byte("null"), outer[start+len(inner):])
}

// Skip consumes any value. It does not recurse, or a few kilobytes of brackets
// would cost a megabyte of stack.
func (s *Scanner) Skip() {
	var closer byte              // of the innermost object or array that is open, if any
	outer := make([]byte, 0, 32) // the closers around it
	for {
		if closer == '}' {
			s.skipString()
			s.colon()
		}
		switch s.peek() {
		case '"':
			s.skipString()
		case '{':
			if s.open('{', '}', "an object") {
				outer, closer = append(outer, closer), '}'
				continue
			}
		case '[':
			if s.open('[', ']', "an array") {
				outer, closer = append(outer, closer), ']'
				continue
			}
		case 't', 'f', 'n':
			s.Bool()
		default:
			s.skipNumber()
		}
		for closer != 0 && !s.next(closer) {
			outer, closer = outer[:len(outer)-1], outer[len(outer)-1]
		}
		if closer == 0 {
			return
		}
	}
}

// open enters an object or an array, and reports whether anything is in it.
func (s *Scanner) open(opening, closing byte, what string) bool {
	if s.peek() != opening {
		s.expected(what)
		return false
	}
	if s.depth == MaxDepth {
		s.Fail(fmt.Errorf("JSON is nested more than %d levels deep", MaxDepth))
		return false
	}
	s.pos++
	if s.peek() == closing {
		s.pos++
		return false
	}
	s.depth++
	return true
}

// next reports whether another member or element follows.
func (s *Scanner) next(closing byte) bool {
	switch s.peek() {
	case ',':
		s.pos++
		return true
	case closing:
		s.pos++
	default:
		s.expected("',' or a closing bracket")
	}
	s.depth--
	return false
}

func (s *Scanner) colon() {
	if s.peek() != ':' {
		s.expected("':'")
		return
	}
	s.pos++
}

func (s *Scanner) literal(word string) {
	if end := s.pos + len(word); end > len(s.data) || string(s.data[s.pos:end]) != word {
		s.expected(word)
		return
	}
	s.pos += len(word)
}

func (s *Scanner) text() []byte {
	s.peek()
	start := s.pos
	verbatim := s.skipString()
	switch {
	case s.err != nil:
		return nil
	case verbatim:
		return s.data[start+1 : s.pos-1]
	}
	var text string
	if err := json.Unmarshal(s.data[start:s.pos], &text); err != nil {
		s.Fail(err)
	}
	return []byte(text)
}
