package watch

import "testing"

func TestACustomObjectLosesItsManagedFieldsAndNothingElse(t *testing.T) {
	with := func(managed string) string {
		return `{"a":[{"b":1}],"metadata":{"labels":{"managedFields":"x"},"managedFields":` + managed + `,"name":"web"},"spec":{"managedFields":2}}`
	}
	object, err := parseJSON([]byte(with(`[{"b":1}]`)))
	if err != nil || object.Name != "web" || object.Labels["managedFields"] != "x" || string(object.Raw) != with("null") {
		t.Errorf("got %+v, %s, %v", object.ObjectMeta, object.Raw, err)
	}
}
