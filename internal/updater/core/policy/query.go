package policy

import (
	"fmt"
	"regexp"
	"strings"
)

// variable leaves label_replace's $1 alone.
var variable = regexp.MustCompile(`\$(?:\{[A-Za-z_]\w*\}|[A-Za-z_]\w*)`)

// CheckVariables returns an error if a query has one that For would not fill in.
func CheckVariables(query string) error {
	for _, found := range variable.FindAllString(query, -1) {
		if name := nameOf(found); name != "namespace" && name != "pods" {
			return fmt.Errorf("%.64s is not known; use $namespace or $pods", found)
		}
	}
	return nil
}

func nameOf(variable string) string { return strings.ToLower(strings.Trim(variable, "${}")) }

// For returns the query for some pods. Of what the API server allows in a name, only
// the dot means something in PromQL. A class escapes it in every kind of quotes.
func (c Check) For(namespace string, pods []string) string {
	return variable.ReplaceAllStringFunc(c.Query, func(found string) string {
		if nameOf(found) == "namespace" {
			return namespace
		}
		return "(?:" + strings.ReplaceAll(strings.Join(pods, "|"), ".", "[.]") + ")"
	})
}
