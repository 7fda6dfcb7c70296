CREATE TABLE public.payonce_idempotency (
    id text NOT NULL COLLATE pg_catalog."C",
    version smallint NOT NULL,
    fingerprint text NOT NULL,
    owner text NOT NULL,
    resumed boolean NOT NULL,
    lease_end timestamp with time zone,
    reply bytea,
    expires_at timestamp with time zone NOT NULL
);
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('285fabf5b6a036b984e1c77f905b3fe93e319a462f763b47babf81f9a38634bd', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', '', false, NULL, '\x01033230311d7b227061796d656e744964223a227061795f31227d00ffecb298eba6ac0c436f6e74656e742d54797065106170706c69636174696f6e2f6a736f6e044c696e6b043c2f613e044c696e6b043c2f623e0007582d4f75746572', '2126-12-09 19:02:50.833288+00');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('7f43999ad221a254363af99193ffd909ee8b83af79ac519509f172e573a26cee', 1, '012c70a2c71839a9af237c7805149de1de52ee4784cbe93f6079833f4d285af0', '', false, NULL, '\x010332303004666f726d', '2126-12-09 19:02:50.834027+00');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('1ceddc58c7fea365305727c8797f58bb7d160cbdcddf80a204155ade44f937ae', 1, '6e555f11af6d036658495f54013bfe25f274bbed3346de622f2f314c75e852c2', '', false, NULL, '\x0103323030056279746573', '2126-12-09 19:02:50.834605+00');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('82f658bfa6e66008a92a0799a3c5f0b4549f4498f39c5cacfd6a08c1c5fdb9f5', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', '', false, NULL, '\x0103343032086465636c696e6564', '2126-12-09 19:02:50.83514+00');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('8e68dca679eb3c8b7904b092385a6d15129c575cea3d16e18a9f0382dbfd3a84', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', '', false, NULL, '\x01033530305f7b22636f6465223a226f7574636f6d655f756e6b6e6f776e222c226572726f72223a227468652068616e646c6572206661696c65642c20616e64207468652072657175657374206d617920686176652074616b656e20656666656374227d0a0c436f6e74656e742d54797065106170706c69636174696f6e2f6a736f6e', '2126-12-09 19:02:50.835791+00');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('248e94d22da81cb04ebd9fe2840f8c8af32f0a836e1d9a1c21a9f3cc97b56040', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', 'BEVY2NQSSYKMY3HQPMX5ZPCCRN', false, '2126-12-09 19:02:50.836033+00', NULL, 'infinity');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('07b2c054d99d1f2fd82d8e1f4d4c674b9e83f883005ceb1653908dc98711f9c5', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', 'PS7LB27QCXQZ5CLVEQZRCTD4BE', false, '2027-01-02 19:02:50.886406+00', NULL, 'infinity');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('de4d12dbc9fa1fb6e6fe6d1dba07e53e4d73780e22d8e0f5dd2d4f831b55a469', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', '', false, NULL, '\x01033230300f736574746c65642062792068616e64', '2126-12-09 19:02:51.038253+00');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('cb8b640de4837161c504d8f5935ce0e8057919b77194ba8abba6745ed4a72297', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', 'T2QPCWNDHZMVU3HLIEUP65XUGC', true, '2027-01-02 19:02:51.039155+00', NULL, '2226-11-15 19:02:51.039155+00');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('66fdae51956851fc61134c9b08d3fa757a92dfcc161543ad4ea550a3b90e9585', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', '6ORWBEMEK7OHAK4SGKQKCBTZS3', true, '2126-12-09 19:02:51.039599+00', NULL, '2226-11-15 19:02:51.039599+00');
INSERT INTO public.payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES ('62f6f31f35f6d77117e6167d6330ebec6d0c53642b68ade9634ce16545e81b40', 1, '6cb79ef7c81fc404dc86575158f2e4247e12987da4176f6ce4a2261c57bea297', '', false, NULL, '\x0103323030036f6c64', '2027-01-02 19:02:56.039884+00');
ALTER TABLE ONLY public.payonce_idempotency
    ADD CONSTRAINT payonce_idempotency_pkey PRIMARY KEY (id);
CREATE INDEX payonce_idempotency_expires_at_idx ON public.payonce_idempotency USING btree (expires_at);
