package watch

// sharedKeys names the context keys and gin keys whose values say nothing about
// the client. A name is the key type's package path, less its major version, and
// the type's name; then its value in parentheses, if it is a string, a number or
// a struct of one string. A plain string is its own name. A final * matches any rest.
//
// Left out on purpose: tracers' baggage, where services put users and tenants;
// the client's address, in chi and quic-go; and net/http/fcgi's REMOTE_USER.
var sharedKeys = []string{
	// The standard library
	"context.*", "internal/nettrace.*", "net/http.*", "net/http/httptrace.*", "runtime/pprof.*", "runtime/trace.*",

	// Servers and routes
	"github.com/go-chi/chi.contextKey(RouteContext)",
	"github.com/go-chi/chi/middleware.contextKey(URLFormat)",
	"github.com/gorilla/mux.contextKey(*",
	"github.com/grpc-ecosystem/grpc-gateway/runtime.httpPathPatternKey",
	"github.com/grpc-ecosystem/grpc-gateway/runtime.httpPatternKey",
	"github.com/grpc-ecosystem/grpc-gateway/runtime.rpcMethodKey",
	"github.com/julienschmidt/httprouter.paramsKey",
	"github.com/quic-go/quic-go/http3.contextKey(http3-server)",

	// Traces
	"github.com/DataDog/dd-trace-go/ddtrace/tracer.activeSpanContextKey",
	"github.com/DataDog/dd-trace-go/instrumentation/httptrace.inferredSpanCreatedCtxKey",
	"github.com/DataDog/dd-trace-go/internal.contextKey",
	"github.com/aws/aws-xray-sdk-go/xray.*",
	"github.com/getsentry/sentry-go.contextKey(1)", // the hub; 2 is the request
	"github.com/getsentry/sentry-go.spanContextKey",
	"github.com/newrelic/go-agent/internal.contextKeyType",
	"github.com/opentracing/opentracing-go.contextKey",
	"github.com/openzipkin/zipkin-go.ctxKey",
	"go.elastic.co/apm.spanKey", "go.elastic.co/apm.transactionKey",
	"go.opencensus.io/plugin/ochttp.addedTagsKey",
	"go.opencensus.io/trace.contextKey",
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp.*",
	"go.opentelemetry.io/otel/trace.traceContextKeyType(0)",
	"gopkg.in/DataDog/dd-trace-go.v1/internal.contextKey",

	// Request IDs and log entries
	"github.com/go-chi/chi/middleware.contextKey(LogEntry)",
	"github.com/go-chi/chi/middleware.ctxKeyRequestID(0)",
	"github.com/go-chi/httplog.ctxKeyLogAttrs",
	"github.com/go-logr/logr.contextKey",
	"github.com/rs/zerolog.ctxKey",
	"github.com/rs/zerolog/hlog.idKey",
	"github.com/samber/slog-http.customAttributesCtxKeyType",
	"github.com/samber/slog-http.requestIDCtxKeyType",

	// gin keys
	"_gin-contrib/logger_", "newRelicTransaction", "otel-go-contrib-meter", "otel-go-contrib-tracer",
	"sentry", "sentry_transaction", "slog-gin.custom-attributes", "slog-gin.request-id",
}

// loggerTypes names the types of values that are shared under any key. A logger
// may know the user, but it writes to a log and not to the response.
var loggerTypes = []string{
	"log.Logger", "log/slog.Logger",
	"github.com/apex/log.Entry",
	"github.com/charmbracelet/log.Logger",
	"github.com/go-kit/log.context",
	"github.com/go-logr/logr.Logger",
	"github.com/hashicorp/go-hclog.intLogger",
	"github.com/rs/zerolog.Logger",
	"github.com/sirupsen/logrus.Entry", "github.com/sirupsen/logrus.Logger",
	"go.uber.org/zap.Logger", "go.uber.org/zap.SugaredLogger",
}
