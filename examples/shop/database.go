package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/values"
)

// Product is the cached value.
type Product struct {
	Name  string
	Cents int
}

func (p Product) String() string {
	return fmt.Sprintf("%-8s %d.%02d", p.Name, p.Cents/100, p.Cents%100)
}

var (
	catalogue = map[int]Product{1: {"kettle", 3000}, 2: {"teapot", 1800}, 3: {"cup", 450}}
	shelf     = []int{1, 2, 3}
	carts     = map[string][]int{"ann": {1, 3}, "bob": {2}}
)

const pricesKey = "example-shop-prices"

// database stands in for yours. It keeps changed prices in Redis, so that several instances see the same.
type database struct{ rdb *redis.Client }

// products is the loader: one query for any number of products.
func (d database) products(ctx context.Context, ids []int) (map[int]Product, error) {
	fmt.Println("query for products", ids)
	prices, err := d.rdb.HGetAll(ctx, pricesKey).Result()
	if err != nil {
		return nil, err
	}
	found := map[int]Product{}
	for _, id := range ids {
		if p, ok := catalogue[id]; ok {
			if cents, err := strconv.Atoi(prices[strconv.Itoa(id)]); err == nil {
				p.Cents = cents
			}
			found[id] = p
		}
	}
	return found, nil
}

func (d database) setPrice(ctx context.Context, id, cents int) error {
	if _, ok := catalogue[id]; !ok {
		return values.ErrNotFound
	}
	return d.rdb.HSet(ctx, pricesKey, id, cents).Err()
}
