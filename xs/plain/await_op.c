/* `await` always runs, and so needs an awaitable. */

#define skip_await() false
