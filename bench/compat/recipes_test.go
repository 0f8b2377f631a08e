package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/99designs/gqlgen/graphql"
	"github.com/99designs/gqlgen/graphql/handler"
	"github.com/99designs/gqlgen/graphql/handler/transport"
	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// These back docs/recipes.md, which quotes them.

func newCache(t *testing.T) *middleware.Cache {
	t.Parallel()
	return rig.Frameworks[0].Start(t, rig.Config{}).Pods[0].Cache
}

// graph stands in for gqlgen's generated code, and resolves an operation's first field.
type graph func(ctx context.Context, field string) int64

func (graph) Schema() *ast.Schema {
	return gqlparser.MustLoadSchema(&ast.Source{Input: "type Query { stock: Int, broken: Int } type Mutation { buy: Int }"})
}

func (graph) Complexity(context.Context, string, string, int, map[string]any) (int, bool) {
	return 0, false
}

func (resolve graph) Exec(context.Context) graphql.ResponseHandler {
	return func(ctx context.Context) *graphql.Response {
		field := graphql.GetOperationContext(ctx).Operation.SelectionSet[0].(*ast.Field).Name
		return &graphql.Response{Data: json.RawMessage(fmt.Sprint(resolve(ctx, field)))}
	}
}

func TestRecipeGraphQL(t *testing.T) {
	cache, mux := newCache(t), http.NewServeMux()
	var runs atomic.Int64
	srv := handler.New(graph(func(ctx context.Context, field string) int64 {
		switch field {
		case "stock":
			middleware.TagContext(ctx, "stock")
		case "broken":
			graphql.AddErrorf(ctx, "no")
		case "buy":
			middleware.PurgeOnSuccess(ctx, "stock")
		}
		return runs.Add(1)
	}))
	srv.AddTransport(transport.POST{})

	srv.AroundOperations(func(ctx context.Context, next graphql.OperationHandler) graphql.ResponseHandler {
		if graphql.GetOperationContext(ctx).Operation.Operation != ast.Query {
			middleware.NoStore(ctx)
		}
		return next(ctx)
	})
	srv.AroundResponses(func(ctx context.Context, next graphql.ResponseHandler) *graphql.Response {
		response := next(ctx)
		if response != nil && len(response.Errors) > 0 {
			middleware.NoStore(ctx)
		}
		return response
	})
	mux.Handle("/graphql", cache.Handler(middleware.Policy{TTL: time.Minute, Methods: []string{"POST"}})(srv))

	post := func(query string) rig.Reply {
		return rig.Serve(t, mux, rig.NewRequest("POST", "/graphql", `{"query":`+strconv.Quote(query)+`}`, "Content-Type", "application/json"))
	}
	post("{stock}").OK(`{"data":1}`)
	post("{stock}").OK(`{"data":1}`).Because("memory")
	post("{broken}").OK(`{"errors":[{"message":"no"}],"data":2}`)
	post("{broken}").OK(`{"errors":[{"message":"no"}],"data":3}`)
	var buyers rig.Calls
	for range 20 {
		buyers = append(buyers, rig.Go(t, func() rig.Reply { return post("mutation {buy}") }))
	}
	buyers.Wait()
	post("{stock}").OK(`{"data":24}`)
}

func TestRecipeHuma(t *testing.T) {
	cache, mux := newCache(t), http.NewServeMux()
	type output struct{ Body int64 }
	var runs atomic.Int64
	list := func(ctx context.Context) (*output, error) { return &output{runs.Add(1)}, ctx.Err() }
	save := func() error { return nil }

	api := humago.New(mux, huma.DefaultConfig("shop", "1"))
	huma.Get(api, "/products", func(ctx context.Context, _ *struct{}) (*output, error) {
		middleware.TagContext(ctx, "products")
		return list(ctx)
	})
	huma.Post(api, "/imports", func(ctx context.Context, _ *struct{}) (*struct{}, error) {
		middleware.PurgeOnSuccess(ctx, "products")
		return nil, save()
	})
	app := cache.Handler(middleware.Policy{TTL: time.Minute})(mux)

	do := func(method, path string) rig.Reply { return rig.Serve(t, app, rig.NewRequest(method, path, "")) }
	do("GET", "/products").OK("1\n")
	do("POST", "/imports").Want(204, "")
	do("GET", "/products").OK("2\n")
	save = func() error { return huma.Error409Conflict("no") }
	rig.Equal(t, "a failed write", do("POST", "/imports").Status, 409)
	do("GET", "/products").OK("2\n").Because("memory")
}

func TestRecipeConnect(t *testing.T) {
	cache, mux := newCache(t), http.NewServeMux()
	type number = wrapperspb.Int64Value
	var runs atomic.Int64
	get := func(ctx context.Context, _ *connect.Request[number]) (*connect.Response[number], error) {
		middleware.TagContext(ctx, "products")
		return connect.NewResponse(wrapperspb.Int64(runs.Add(1))), nil
	}
	readOnly := connect.WithIdempotency(connect.IdempotencyNoSideEffects) // as the generated code has it
	path, service := procedure, connect.NewUnaryHandler(procedure, get, readOnly)

	mux.Handle(path, cache.Handler(middleware.Policy{TTL: time.Minute, NoWritePurge: true})(service))

	server := httptest.NewServer(mux)
	defer server.Close()
	call := func(options ...connect.ClientOption) int64 {
		client := connect.NewClient[number, number](server.Client(), server.URL+procedure, append(options, readOnly)...)
		response, err := client.CallUnary(t.Context(), connect.NewRequest(&number{}))
		rig.Must(t, err)
		return response.Msg.GetValue()
	}
	rig.Equal(t, "a GET", call(connect.WithHTTPGet()), 1)
	rig.Equal(t, "a POST", call(), 2)
	rig.Equal(t, "a hit", call(connect.WithHTTPGet()), 1)
	rig.Must(t, cache.Purge(t.Context(), "products"))
	rig.Equal(t, "after a purge", call(connect.WithHTTPGet()), 3)
}
