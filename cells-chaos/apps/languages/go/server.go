package main

import (
	"log"
	"net/http"
	"sync"
	"time"
)

func main() {
	var items sync.Map
	log.Fatal(http.ListenAndServe(":9000", http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if item := request.URL.Path[1:]; request.Method == "POST" {
			time.AfterFunc(20*time.Second, func() { items.Store(item, true) })
		}
		response.Header().Set("Access-Control-Allow-Origin", "*")
		items.Range(func(item, _ any) bool {
			_, err := response.Write([]byte(item.(string) + " "))
			return err == nil
		})
	})))
}
