//go:build newest

package compat

// corral's go.mod asks for old versions of gin, Prometheus and OpenTelemetry, and
// CI runs the adapters' tests from this module too. These imports are never
// built: they keep the newest versions in this module's go.mod.
import (
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "github.com/prometheus/client_golang/prometheus/testutil"
	_ "go.opentelemetry.io/otel/sdk/metric"
)
