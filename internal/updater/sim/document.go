package sim

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// document is a JSON value that takes merge patches (RFC 7386). A library would
// parse all of it again for each, which costs as much as the rest of a seed.
type document struct {
	// fields is set for an object, and text for any other value.
	fields map[string]document
	text   json.RawMessage
}

// merged returns d with a patch applied.
func (d document) merged(patch json.RawMessage) (document, error) {
	if patch[0] != '{' {
		return document{text: patch}, nil
	}
	var changes map[string]json.RawMessage
	err := json.Unmarshal(patch, &changes)
	if err != nil {
		return d, err
	}
	fields := make(map[string]document, len(d.fields))
	maps.Copy(fields, d.fields)
	for name, change := range changes {
		if string(change) == "null" {
			delete(fields, name)
		} else if fields[name], err = fields[name].merged(change); err != nil {
			return d, err
		}
	}
	return document{fields: fields}, nil
}

func (d document) appendTo(out []byte) []byte {
	if d.fields == nil {
		return append(out, d.text...)
	}
	out = append(out, '{')
	for i, name := range slices.Sorted(maps.Keys(d.fields)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = d.fields[name].appendTo(append(strconv.AppendQuote(out, name), ':'))
	}
	return append(out, '}')
}
