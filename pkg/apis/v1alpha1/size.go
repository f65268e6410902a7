package v1alpha1

import (
	"math"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Size is the CPU and memory of a pod's containers.
type Size []ContainerSize

// ContainerSize is the CPU and memory of one container.
type ContainerSize struct {
	Name string `json:"name"`
	// +optional
	Requests Resources `json:"requests,omitzero"`
	// +optional
	Limits Resources `json:"limits,omitzero"`
}

// Resources is an amount of each resource that a VPA controls. Zero means unset.
type Resources struct {
	CPU    Millicores `json:"cpu,omitempty"`
	Memory Bytes      `json:"memory,omitempty"`
}

// Millicores is an amount of CPU, stored as a quantity such as "500m".
//
// +kubebuilder:validation:Type=string
// +kubebuilder:validation:Format=""
type Millicores int64

// Bytes is an amount of memory, stored as a quantity such as "512Mi".
//
// +kubebuilder:validation:Type=string
// +kubebuilder:validation:Format=""
type Bytes int64

// maxAmount is far above any machine, and leaves room to add amounts up.
const maxAmount = math.MaxInt64 >> 12

// MillicoresOf rounds q up to a whole millicore.
func MillicoresOf(q resource.Quantity) Millicores { return Millicores(scaled(q, resource.Milli)) }

// BytesOf rounds q up to a whole byte.
func BytesOf(q resource.Quantity) Bytes { return Bytes(scaled(q, 0)) }

func scaled(q resource.Quantity, scale resource.Scale) int64 {
	// Compared as a float: exact arithmetic on "1e999999999" would take minutes.
	switch f := q.AsApproximateFloat64() * math.Pow10(-int(scale)); {
	case q.Sign() <= 0:
		return 0
	case f >= maxAmount:
		return maxAmount
	}
	return q.ScaledValue(scale)
}

// Quantity returns the amount in Kubernetes' form.
func (m Millicores) Quantity() resource.Quantity {
	return *resource.NewMilliQuantity(int64(m), resource.DecimalSI)
}

// Quantity returns the amount in Kubernetes' form.
func (b Bytes) Quantity() resource.Quantity {
	return *resource.NewQuantity(int64(b), resource.BinarySI)
}

func (m Millicores) String() string { return new(m.Quantity()).String() }
func (b Bytes) String() string      { return new(b.Quantity()).String() }

// MarshalJSON writes a quantity.
func (m Millicores) MarshalJSON() ([]byte, error) { return m.Quantity().MarshalJSON() }

// MarshalJSON writes a quantity.
func (b Bytes) MarshalJSON() ([]byte, error) { return b.Quantity().MarshalJSON() }

// UnmarshalJSON reads a quantity.
func (m *Millicores) UnmarshalJSON(data []byte) error {
	var q resource.Quantity
	err := q.UnmarshalJSON(data)
	*m = MillicoresOf(q)
	return err
}

// UnmarshalJSON reads a quantity.
func (b *Bytes) UnmarshalJSON(data []byte) error {
	var q resource.Quantity
	err := q.UnmarshalJSON(data)
	*b = BytesOf(q)
	return err
}
