package watch

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Omission is a set of fields that a Source need not decode. Most of a pod is of no use to a
// cache, and decoding it only to drop it is much of the work of loading one.
type Omission map[protowire.Number]Omission // nil omits the whole field

// Omit returns the Omission of paths in T, such as "spec.containers.env". They are constants
// of the program, so it panics on one that T does not have.
func Omit[T any](paths ...string) Omission {
	root := Omission{}
	for _, path := range paths {
		root.add(reflect.TypeFor[T](), path)
	}
	return root
}

func (o Omission) add(t reflect.Type, path string) {
	name, rest, nested := strings.Cut(path, ".")
	number, inner := fieldOf(t, name)
	if !nested {
		o[number] = nil
		return
	}
	if o[number] == nil {
		o[number] = Omission{}
	}
	o[number].add(inner, rest)
}

func fieldOf(t reflect.Type, name string) (protowire.Number, reflect.Type) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	for field := range t.Fields() {
		jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		_, tag, _ := strings.Cut(field.Tag.Get("protobuf"), ",")
		tag, _, _ = strings.Cut(tag, ",")
		if number, err := strconv.Atoi(tag); err == nil && jsonName == name {
			return protowire.Number(number), field.Type
		}
	}
	panic(fmt.Sprintf("%v has no field %q", t, name))
}

// prune returns a message without the omitted fields. It works in place: the result is never longer.
func (o Omission) prune(message []byte) ([]byte, error) {
	kept := message[:0]
	for rest := message; len(rest) > 0; {
		number, kind, size := protowire.ConsumeField(rest)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		field := rest[:size]
		rest = rest[size:]
		switch inner, listed := o[number]; {
		case !listed || kind != protowire.BytesType:
			kept = append(kept, field...)
		case inner != nil:
			value, err := inner.prune(valueOf(field))
			if err != nil {
				return nil, err
			}
			kept = protowire.AppendBytes(protowire.AppendTag(kept, number, kind), value)
		}
	}
	return kept, nil
}

// valueOf returns the content of a well-formed field of bytes.
func valueOf(field []byte) []byte {
	_, _, size := protowire.ConsumeTag(field)
	value, _ := protowire.ConsumeBytes(field[size:])
	return value
}

// An object comes as this prefix and a runtime.Unknown. A list has its objects in one field.
const (
	envelopePrefix = "k8s\x00"
	envelopeObject = 2
	listItems      = 2
)

// omittingCodecs prunes the protobuf objects of one kind before they are decoded.
type omittingCodecs struct {
	runtime.NegotiatedSerializer
	omission Omission
}

func (c omittingCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return omittingDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version), c.omission}
}

type omittingDecoder struct {
	runtime.Decoder
	omission Omission
}

func (d omittingDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	envelope, isProtobuf := bytes.CutPrefix(data, []byte(envelopePrefix))
	if kind := kindIn(envelope); isProtobuf && kind != "" && kind != "Status" {
		omission := d.omission
		if strings.HasSuffix(kind, "List") {
			omission = Omission{listItems: omission}
		}
		pruned, err := Omission{envelopeObject: omission}.prune(envelope)
		if err != nil {
			return nil, nil, fmt.Errorf("decode a %s: %w", kind, err)
		}
		data = data[:len(envelopePrefix)+len(pruned)]
	}
	return d.Decoder.Decode(data, defaults, into)
}

// kindIn returns the kind that an envelope begins with, or "".
func kindIn(envelope []byte) string {
	var meta runtime.TypeMeta
	number, kind, size := protowire.ConsumeField(envelope)
	if size < 0 || number != 1 || kind != protowire.BytesType || meta.Unmarshal(valueOf(envelope[:size])) != nil {
		return ""
	}
	return meta.Kind
}
