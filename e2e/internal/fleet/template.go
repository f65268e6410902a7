package fleet

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
)

var containers = []string{"app", "proxy"}

// size is a share of what is recommended for each container.
func size(percent int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(2*percent, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(4*percent<<20, resource.BinarySI),
	}
}

// template is a pod with the env, probes and volumes of a usual service. It has the
// recommended size, and names its node, so that no scheduler is needed.
func (w Workload) template() corev1.PodTemplateSpec {
	spec := corev1.PodSpec{NodeName: "node-0"}
	for _, name := range containers {
		spec.Containers = append(spec.Containers, corev1.Container{
			Name: name, Image: "registry.example.test/shop/" + name + ":v2.41.7",
			Resources: corev1.ResourceRequirements{Requests: size(100), Limits: size(200)},
		})
	}
	app := &spec.Containers[0]
	app.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}, {Name: "metrics", ContainerPort: 9090}}
	app.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromString("http")}}}
	app.LivenessProbe = app.ReadinessProbe
	for i := range 16 {
		app.Env = append(app.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_ENDPOINT_", i), Value: fmt.Sprintf("https://backend-%d.example.test:8443", i)})
	}
	for _, name := range []string{"config", "tls", "credentials"} {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}})
		app.VolumeMounts = append(app.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/" + name, ReadOnly: true})
	}
	return corev1.PodTemplateSpec{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Labels:      w.labels(),
		Annotations: map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
	}}
}

func recommendation() vpav1.VerticalPodAutoscalerStatus {
	return vpav1.VerticalPodAutoscalerStatus{
		Recommendation: recommended(size(100), size(90), size(125)),
		Conditions:     []vpav1.VerticalPodAutoscalerCondition{{Type: vpav1.RecommendationProvided, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}},
	}
}

func recommended(target, lower, upper corev1.ResourceList) *vpav1.RecommendedPodResources {
	rec := &vpav1.RecommendedPodResources{}
	for _, name := range containers {
		rec.ContainerRecommendations = append(rec.ContainerRecommendations, vpav1.RecommendedContainerResources{
			ContainerName: name, Target: target, UncappedTarget: target, LowerBound: lower, UpperBound: upper,
		})
	}
	return rec
}
