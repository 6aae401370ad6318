/* What the native awaitable of a read must know of Future::AsyncAwait.
 *
 * That awaitable has only the AWAIT_ methods, so nothing but `await` may see it. And `await` hands it to the
 * Future of the async sub, which therefore has to be ours. In any doubt a read returns a Future instead. */

/* Whether the running method is the operand of `await`. */
static inline bool is_awaited(pTHX)
{
    static Perl_ppaddr_t await;
    OP *next = PL_op->op_type == OP_ENTERSUB ? PL_op->op_next : NULL;
    if (!next || next->op_type != OP_CUSTOM)
        return false;
    if (UNLIKELY(next->op_ppaddr != await) && strEQ(OP_NAME(next), "await") && strEQ(OP_DESC(next), "await()"))
        await = next->op_ppaddr;
    return next->op_ppaddr == await;
}

/* Marks a suspended sub whose Future is ours. */
static const MGVTBL our_async_sub_magic;

/* At its first suspension a sub is copied, and the copy keeps its state in magic. */
static inline bool was_suspended(CV *sub) { return mg_find((SV *)sub, PERL_MAGIC_ext) != NULL; }

/* Called as the sub resumes, from a method of its Future. */
static inline void note_our_async_sub(pTHX)
{
    CV *sub = find_runcv(NULL);
    if (UNLIKELY(!mg_findext((SV *)sub, PERL_MAGIC_ext, &our_async_sub_magic)) && was_suspended(sub))
        sv_magicext((SV *)sub, NULL, PERL_MAGIC_ext, &our_async_sub_magic, NULL, 0);
}

/* A sub that has no Future yet will clone one from our awaitable. At the top level `await` calls `get`. */
static inline bool is_in_our_async_sub(pTHX)
{
    CV *sub = find_runcv(NULL);
    return mg_findext((SV *)sub, PERL_MAGIC_ext, &our_async_sub_magic) || (!CvUNIQUE(sub) && !was_suspended(sub));
}
