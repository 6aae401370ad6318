/* For a method that is the operand of `await`, and has its result already.
 *
 * That op would only call two methods by name to get the result. Perl goes on after the op that PL_op names
 * when the method returns, so this passes over it, and the method returns the result itself. */

#define skip_await() (PL_op = PL_op->op_next, true)
