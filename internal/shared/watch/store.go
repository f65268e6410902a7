package watch

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

type key = types.NamespacedName

func keyOf(object Object) key { return key{Namespace: object.GetNamespace(), Name: object.GetName()} }

// values are the trimmed objects of one resource.
type values[T any] map[key]*T

// put stores one value, or removes it if it is nil.
func (v values[T]) put(k key, value *T) {
	if value == nil {
		delete(v, k)
	} else {
		v[k] = value
	}
}

// set stores one value, or removes it if after is nil.
func (c *Cache[T]) set(k key, after *T) {
	c.mu.Lock()
	before := c.values[k]
	c.values.put(k, after)
	for _, index := range c.indexes {
		index.remove(before)
		index.add(after)
	}
	c.mu.Unlock()
	if c.onChange != nil && (before != nil || after != nil) {
		c.onChange(before, after)
	}
}

// replace swaps in a whole list at once, so that no reader sees half of it.
func (c *Cache[T]) replace(values values[T]) {
	// Only this goroutine writes, so it may read without the lock.
	previous := c.values
	indexes := make(map[string]*index[T], len(c.indexes))
	for name, old := range c.indexes {
		indexes[name] = newIndex(old.key)
		for _, value := range values {
			indexes[name].add(value)
		}
	}
	c.mu.Lock()
	c.values, c.indexes = values, indexes
	c.mu.Unlock()

	if c.onChange != nil {
		for key, before := range previous {
			if values[key] == nil {
				c.onChange(before, nil)
			}
		}
		for key, after := range values {
			c.onChange(previous[key], after)
		}
	}
	c.freshness.Regained()
	if !c.isLoaded.Swap(true) {
		close(c.loaded)
	}
}

// index holds lists, since most keys have a few values and a set of them takes 200 bytes.
type index[T any] struct {
	key   func(*T) string
	lists map[string][]*T
}

func newIndex[T any](key func(*T) string) *index[T] {
	return &index[T]{key: key, lists: map[string][]*T{}}
}

func (x *index[T]) add(value *T) {
	if value == nil {
		return
	}
	if key := x.key(value); key != "" {
		x.lists[key] = append(x.lists[key], value)
	}
}

func (x *index[T]) remove(value *T) {
	if value == nil {
		return
	}
	key := x.key(value)
	list := x.lists[key]
	switch i, last := slices.Index(list, value), len(list)-1; {
	case i < 0:
	case last == 0:
		delete(x.lists, key)
	default:
		list[i] = list[last]
		list[last] = nil
		x.lists[key] = list[:last]
	}
}
