// Package surface turns what the product shows to other programs into facts of one line each.
// An addition to the product adds facts. A removal or a change takes one away.
package surface

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	flagLine = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\w+))?  .*?(?:\(default (.*)\))?$`)
	gateLine = regexp.MustCompile(`(?m)^ +(\w+)=true\|false \(\w+ - default=(\w+)\)$`)
)

// Flags returns each flag of a help text with its type and default, and each feature gate.
func Flags(command, help string) (facts []string) {
	for _, m := range flagLine.FindAllStringSubmatch(help, -1) {
		short, name, kind, value := m[1], m[2], m[3], m[4]
		facts = append(facts, fmt.Sprintf("%s %s type=%s default=%s", command, name, kind, value))
		if short != "" {
			facts = append(facts, fmt.Sprintf("%s %s means %s", command, short, name))
		}
	}
	for _, m := range gateLine.FindAllStringSubmatch(help, -1) {
		facts = append(facts, fmt.Sprintf("%s gate %s default=%s", command, m[1], m[2]))
	}
	return facts
}

var (
	typeLine   = regexp.MustCompile(`(?m)^# TYPE (vpa_\w+) (\w+)$`)
	seriesLine = regexp.MustCompile(`(?m)^(vpa_\w+)\{(.*)\} `)
	labelPair  = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

// Metrics returns the type and the labels of each of our metrics and the VPA's in a scrape,
// and the values of the given labels.
func Metrics(server, scrape string, closedLabels ...string) (facts []string) {
	for _, m := range typeLine.FindAllStringSubmatch(scrape, -1) {
		facts = append(facts, fmt.Sprintf("%s %s type=%s", server, m[1], m[2]))
	}
	for _, series := range seriesLine.FindAllStringSubmatch(scrape, -1) {
		for _, label := range labelPair.FindAllStringSubmatch(series[2], -1) {
			facts = append(facts, fmt.Sprintf("%s %s label %s", server, series[1], label[1]))
			if slices.Contains(closedLabels, label[1]) {
				facts = append(facts, fmt.Sprintf("%s %s label %s", server, series[1], label[0]))
			}
		}
	}
	return facts
}

// Fields returns the path and type of each field of a decoded JSON document.
func Fields(path string, document any) (facts []string) {
	switch document := document.(type) {
	case map[string]any:
		for key, value := range document {
			facts = append(facts, Fields(path+"."+key, value)...)
		}
	case []any:
		for _, value := range document {
			facts = append(facts, Fields(path+"[]", value)...)
		}
	case nil:
	default:
		facts = append(facts, fmt.Sprintf("%s is a %T", path, document))
	}
	return facts
}

// Defaults returns each value of a chart's decoded values.yaml.
func Defaults(path string, values any) (facts []string) {
	object, ok := values.(map[string]any)
	if !ok {
		return []string{path + " default=" + compact(values)}
	}
	for key, value := range object {
		facts = append(facts, Defaults(path+"."+key, value)...)
	}
	return facts
}

// Schema is a decoded JSON schema.
type Schema = map[string]any

// Rules returns what a schema asks of each field, leaving out the given keywords. A field's rules
// are one fact, so that a new rule counts as a change. Each member of an enum is a fact of its own.
func Rules(path string, root Schema, ignored ...string) (facts []string) {
	definitions, _ := root["definitions"].(Schema)
	var walk func(path string, schema Schema)
	walk = func(path string, schema Schema) {
		for schema["$ref"] != nil {
			schema, _ = definitions[strings.TrimPrefix(fmt.Sprint(schema["$ref"]), "#/definitions/")].(Schema)
		}
		fact := path
		for _, keyword := range slices.Sorted(maps.Keys(schema)) {
			inner, nested := schema[keyword].(Schema)
			members, _ := schema[keyword].([]any)
			switch {
			case keyword == "description" || keyword == "definitions" || slices.Contains(ignored, keyword):
			case keyword == "properties":
				for name, property := range inner {
					below, _ := property.(Schema)
					walk(path+"."+name, below)
				}
			case nested && (keyword == "items" || keyword == "additionalProperties"):
				walk(path+"[]", inner)
			case keyword == "enum":
				fact += " enum"
				for _, member := range members {
					facts = append(facts, path+" may be "+compact(member))
				}
			default:
				fact += " " + keyword + "=" + compact(schema[keyword])
			}
		}
		facts = append(facts, fact)
	}
	walk(path, root)
	return facts
}

func compact(decoded any) string {
	text, _ := json.Marshal(decoded) // it came from JSON
	return string(text)
}
