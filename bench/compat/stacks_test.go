package compat

import (
	"context"
	"crypto/rand"
	"io"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/getsentry/sentry-go"
	sentrygin "github.com/getsentry/sentry-go/gin"
	sentryhttp "github.com/getsentry/sentry-go/http"
	gincors "github.com/gin-contrib/cors"
	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-contrib/requestid"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/golang-jwt/jwt/v5"
	"github.com/gorilla/csrf"
	"github.com/gorilla/mux"
	"github.com/gorilla/securecookie"
	gorillasessions "github.com/gorilla/sessions"
	"github.com/julienschmidt/httprouter"
	"github.com/klauspost/compress/gzhttp"
	"github.com/rs/cors"
	"github.com/rs/zerolog"
	"github.com/rs/zerolog/hlog"
	"go.opentelemetry.io/contrib/instrumentation/github.com/gin-gonic/gin/otelgin"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/corral/corral/internal/scenarios/rig"
)

// A stack is a router with the middleware that a shop would put around it.
type stack struct {
	build func(instance) http.Handler
	// login returns the headers that make a request the user's.
	login func(s *shop, user string) []string
	// target is a format for an item's URL, if that is not /items/%s.
	target string
	// api says that scripts call it, where others serve pages.
	api bool
	// hidesLogin says that no trace of a member reaches the cache, but for a context value.
	hidesLogin    bool
	ignoreCookies []string
}

var stacks = map[string]stack{
	"ServeMux, otelhttp, slog, gzhttp, timeout, JWT": {login: bearer, hidesLogin: true, build: func(in instance) http.Handler {
		router := http.NewServeMux()
		router.Handle("GET /items/{id}", in.cached(in.page(pathID, logSlog, jwtUser)))
		return wrap(router, traced, withRequestID, in.withSlog, gzipped, timed, allowOrigins, withJWT)
	}},
	"around ServeMux, sentry, zap, JWT": {login: bearer, hidesLogin: true, build: func(in instance) http.Handler {
		router := http.NewServeMux()
		router.HandleFunc("GET /items/{id}", func(w http.ResponseWriter, r *http.Request) {
			sentry.GetHubFromContext(r.Context()).AddBreadcrumb(&sentry.Breadcrumb{Message: loading}, nil)
			// It ends after the test's gate: sentry races if a span and its transaction end together.
			defer sentry.StartSpan(r.Context(), "query").Finish()
			in.page(pathID, logZap, jwtUser)(w, r)
		})
		return wrap(router, withHub, sentryhttp.New(sentryhttp.Options{}).Handle, traced, in.withZap, timed, withJWT, in.cached)
	}},
	"chi and its middleware, JWT": {login: bearer, hidesLogin: true, build: func(in instance) http.Handler {
		router := chi.NewRouter()
		router.Use(traced, chimiddleware.RequestID, chimiddleware.ClientIPFromRemoteAddr, chiLogger, chimiddleware.Recoverer,
			chimiddleware.URLFormat, chimiddleware.Timeout(time.Hour), chimiddleware.Compress(1), in.withSlog, withJWT)
		router.With(in.cached).Get("/items/{id}", in.page(chiID, func(ctx context.Context) {
			slogOf(ctx).InfoContext(ctx, loading, "request", chimiddleware.GetReqID(ctx), "format", ctx.Value(chimiddleware.URLFormatCtxKey))
		}, jwtUser))
		return router
	}},
	"chi Use, zerolog, scs, gzhttp, timeout": {login: scsCookie, build: withSCS},
	// A careless wildcard can name the session's cookie. The read of the session still counts.
	"scs with its cookie ignored": {login: scsCookie, hidesLogin: true, ignoreCookies: []string{"session"}, build: withSCS},
	"gorilla's mux and sessions, zap": {login: gorillaCookie, build: func(in instance) http.Handler {
		return withGorilla(in, func(*http.Request) string { return "" })
	}},
	// It gives every new visitor a cookie, and nothing is stored beside an unknown one.
	"gorilla's CSRF": {login: gorillaCookie, ignoreCookies: []string{"_gorilla_csrf"}, build: func(in instance) http.Handler {
		return csrf.Protect(secret)(withGorilla(in, csrf.Token))
	}},
	"httprouter, all middleware inside the cache": {login: bearer, build: func(in instance) http.Handler {
		router := httprouter.New()
		id := func(r *http.Request) string { return httprouter.ParamsFromContext(r.Context()).ByName("id") }
		router.Handler("GET", "/items/:id", wrap(in.page(id, logZerolog, jwtUser), in.cached, traced, withRequestID, in.withZerolog, timed, withJWT))
		return router
	}},
	"gin, otelgin, sentry, zap, gzip, CORS, JWT": {login: bearer, api: true, build: func(in instance) http.Handler {
		router := gin.New()
		router.Use(gin.LoggerWithWriter(io.Discard), gin.Recovery(), tracedGin(), sentrygin.New(sentrygin.Options{}), requestid.New(),
			gincors.New(gincors.Config{AllowOrigins: origins}), gingzip.Gzip(gingzip.BestSpeed), func(c *gin.Context) {
				c.Set("logger", in.zap().Sugar().With("request", requestid.Get(c)))
				if user := verify(c.Request); user != "" {
					c.Set("user", user)
				}
			})
		router.Use(in.cachedGin...).GET("/items/:id", func(c *gin.Context) {
			c.MustGet("logger").(*zap.SugaredLogger).Info(loading)
			sentrygin.GetHubFromContext(c).AddBreadcrumb(&sentry.Breadcrumb{Message: loading}, nil)
			defer sentrygin.GetSpanFromContext(c).StartChild("query").Finish()
			c.JSON(http.StatusOK, in.load(c.Request.Context(), c.Param("id"), func() string { return c.GetString("user") }))
		})
		return withHub(router)
	}},
	"gin as the context, behind a timeout": {login: bearer, hidesLogin: true, build: func(in instance) http.Handler {
		router := gin.New()
		router.ContextWithFallback = true
		router.Use(tracedGin()).Use(in.cachedGin...).GET("/items/:id", func(c *gin.Context) {
			logSlog(c)
			c.Data(http.StatusOK, "text/html", []byte(in.load(c, c.Param("id"), func() string { return userOf(c) })))
		})
		return wrap(router, withRequestID, in.withSlog, timed, withJWT)
	}},
	"huma on chi": {login: bearer, api: true, hidesLogin: true, build: func(in instance) http.Handler {
		router := chi.NewRouter()
		router.Use(traced, chimiddleware.RequestID, in.withSlog, allowOrigins, withJWT, in.cached)
		in.register(humachi.New(router, huma.DefaultConfig("shop", "1")))
		return router
	}},
	"huma on gin": {login: bearer, api: true, hidesLogin: true, build: func(in instance) http.Handler {
		router := gin.New()
		router.Use(tracedGin()).Use(in.cachedGin...)
		in.register(humagin.New(router, huma.DefaultConfig("shop", "1")))
		return wrap(router, in.withSlog, allowOrigins, withJWT)
	}},
	"connect": {login: bearer, api: true, hidesLogin: true, target: procedure + `?connect=v1&encoding=json&message="%s"`, build: func(in instance) http.Handler {
		get := func(ctx context.Context, r *connect.Request[wrapperspb.StringValue]) (*connect.Response[wrapperspb.StringValue], error) {
			logZerolog(ctx)
			return connect.NewResponse(wrapperspb.String(in.load(ctx, r.Msg.GetValue(), func() string { return userOf(ctx) }))), nil
		}
		router := http.NewServeMux()
		router.Handle(procedure, in.cached(connect.NewUnaryHandler(procedure, get, connect.WithIdempotency(connect.IdempotencyNoSideEffects))))
		return wrap(router, traced, in.withZerolog, allowOrigins, withJWT)
	}},
}

const (
	procedure = "/shop.v1.Items/Get"
	// loading is what every handler logs, once a run.
	loading = "loading the item"
)

var (
	secret      = []byte(strings.Repeat("k", 32))
	cookieStore = gorillasessions.NewCookieStore(secret)
)

type layer = func(http.Handler) http.Handler

// wrap puts the first layer outermost.
func wrap(h http.Handler, layers ...layer) http.Handler {
	return chi.Chain(layers...).Handler(h)
}

func pathID(r *http.Request) string { return r.PathValue("id") }

func (in instance) page(id func(*http.Request) string, report func(context.Context), user func(*http.Request) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		report(r.Context())
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		io.WriteString(w, in.load(r.Context(), id(r), func() string { return user(r) }))
	}
}

func (in instance) register(api huma.API) {
	type input struct {
		ID string `path:"id"`
	}
	type output struct{ Body string }
	huma.Get(api, "/items/{id}", func(ctx context.Context, i *input) (*output, error) {
		logSlog(ctx)
		return &output{in.load(ctx, i.ID, func() string { return userOf(ctx) })}, nil
	})
}

func withSCS(in instance) http.Handler {
	router := chi.NewRouter()
	router.Use(traced, in.withZerolog, in.sessions.LoadAndSave, gzipped, timed, in.cached)
	router.Get("/items/{id}", in.page(chiID, logZerolog, func(r *http.Request) string { return in.sessions.GetString(r.Context(), "user") }))
	return router
}

func withGorilla(in instance, token func(*http.Request) string) http.Handler {
	router := mux.NewRouter()
	session := func(r *http.Request) *gorillasessions.Session {
		s, _ := cookieStore.Get(r, "login") // a bad cookie gives a new session
		return s
	}
	router.Use(traced, in.withZap, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			session(r) // leaves it in the request's context
			next.ServeHTTP(w, r)
		})
	}, in.cached)
	router.Handle("/items/{id}", in.page(gorillaID, logZap, func(r *http.Request) string {
		user, _ := session(r).Values["user"].(string)
		return user
	}))
	router.Handle("/form", in.page(gorillaID, logZap, token))
	return router
}

func scsCookie(s *shop, user string) []string {
	ctx, err := s.sessions.Load(s.t.Context(), "")
	rig.Must(s.t, err)
	s.sessions.Put(ctx, "user", user)
	token, _, err := s.sessions.Commit(ctx)
	rig.Must(s.t, err)
	return []string{"Cookie", "session=" + token}
}

func gorillaCookie(s *shop, user string) []string {
	value, err := securecookie.EncodeMulti("login", map[any]any{"user": user}, cookieStore.Codecs...)
	rig.Must(s.t, err)
	return []string{"Cookie", "login=" + value}
}

func bearer(s *shop, user string) []string {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{Subject: user}).SignedString(secret)
	rig.Must(s.t, err)
	return []string{"Authorization", "Bearer " + token}
}

// verify returns the token's user, and takes the token out of the request.
func verify(r *http.Request) string {
	defer r.Header.Del("Authorization")
	var claims jwt.RegisteredClaims
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if _, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return secret, nil }); err != nil {
		return ""
	}
	return claims.Subject
}

type (
	userKey   struct{}
	loggerKey struct{}
)

func withJWT(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user := verify(r); user != "" {
			r = r.WithContext(context.WithValue(r.Context(), userKey{}, user))
		}
		next.ServeHTTP(w, r)
	})
}

func userOf(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

func jwtUser(r *http.Request) string { return userOf(r.Context()) }

func withLogger(next http.Handler, logger func(*http.Request) any) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), loggerKey{}, logger(r))))
	})
}

func (in instance) withSlog(next http.Handler) http.Handler {
	return withLogger(next, func(r *http.Request) any { return in.log.Logger().With("path", r.URL.Path) })
}

func (in instance) zap() *zap.Logger {
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(in.log), zap.InfoLevel))
}

func (in instance) withZap(next http.Handler) http.Handler {
	return withLogger(next, func(r *http.Request) any { return in.zap().With(zap.String("path", r.URL.Path)) })
}

func (in instance) withZerolog(next http.Handler) http.Handler {
	return wrap(next, hlog.NewHandler(zerolog.New(in.log)), hlog.RequestIDHandler("request", "Request-Id"),
		hlog.AccessHandler(func(r *http.Request, status, _ int, _ time.Duration) {
			hlog.FromRequest(r).Info().Int("status", status).Send()
		}))
}

func slogOf(ctx context.Context) *slog.Logger { return ctx.Value(loggerKey{}).(*slog.Logger) }
func logSlog(ctx context.Context)             { slogOf(ctx).InfoContext(ctx, loading) }
func logZap(ctx context.Context)              { ctx.Value(loggerKey{}).(*zap.Logger).Info(loading) }

func logZerolog(ctx context.Context) {
	id, _ := hlog.IDFromCtx(ctx)
	zerolog.Ctx(ctx).Info().Stringer("id", id).Msg(loading)
}

var (
	chiLogger    = chimiddleware.RequestLogger(&chimiddleware.DefaultLogFormatter{Logger: log.New(io.Discard, "", 0)})
	allowOrigins = cors.New(cors.Options{AllowedOrigins: origins}).Handler

	traces      = sdktrace.NewTracerProvider()
	propagators = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	traced      = otelhttp.NewMiddleware("shop", otelhttp.WithTracerProvider(traces), otelhttp.WithPropagators(propagators))
)

func tracedGin() gin.HandlerFunc {
	return otelgin.Middleware("shop", otelgin.WithTracerProvider(traces), otelgin.WithPropagators(propagators))
}

func gzipped(next http.Handler) http.Handler { return gzhttp.GzipHandler(next) }
func timed(next http.Handler) http.Handler   { return http.TimeoutHandler(next, time.Hour, "") }

func withRequestID(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := rand.Text()
		r.Header.Set("X-Request-Id", id)
		w.Header().Set("X-Request-Id", id)
		next.ServeHTTP(w, r)
	})
}

// withHub stands in for sentry.Init, with a transport that sends nothing.
func withHub(next http.Handler) http.Handler {
	client, err := sentry.NewClient(sentry.ClientOptions{Transport: &sentry.MockTransport{}, EnableTracing: true, TracesSampleRate: 1})
	if err != nil {
		panic(err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(sentry.SetHubOnContext(r.Context(), sentry.NewHub(client, sentry.NewScope()))))
	})
}
